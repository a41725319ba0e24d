// `rookery/server`: a runtime's agents behind one fetch handler.

export type { AgentProgress } from './ai-sdk/progress.js';
export { createHandler } from './handler.js';
export type { Caller, HandlerLimits, HandlerOptions } from './options.js';
