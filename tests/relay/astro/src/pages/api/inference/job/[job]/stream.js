export { stream as GET } from '../../../../../relay.js';
