export { replay } from '../replay/index.js';
export type { Replay, ReplayDifference, ReplayOptions, ReplayResult, ReplaySide } from '../replay/types.js';
export { startScriptedServer } from './server.js';
export type {
  Script,
  ScriptedReply,
  ScriptedRequest,
  ScriptedServer,
  ScriptedServerOptions,
  WireMessage,
} from './types.js';
