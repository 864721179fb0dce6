export { start as POST } from '../../../../relay.js';
