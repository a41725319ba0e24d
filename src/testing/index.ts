export { startScriptedServer } from './server.js';
export type {
  Script,
  ScriptedReply,
  ScriptedRequest,
  ScriptedServer,
  ScriptedServerOptions,
  WireMessage,
} from './types.js';
