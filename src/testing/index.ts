export { startScriptedServer } from './server.js';
export type { Script, ScriptedReply, ScriptedRequest, ScriptedServer, ScriptedServerOptions } from './types.js';
