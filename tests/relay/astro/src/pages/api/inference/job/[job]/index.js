export { cancel as DELETE } from '../../../../../relay.js';
