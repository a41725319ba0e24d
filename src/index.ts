// The public API. Each export is a promise to keep, and is named in the docs.

export { connectQueue } from './agents/index.js';
export type {
  Batch,
  Conversation,
  ConversationEvent,
  ConversationResult,
  Job,
  JobResult,
  Queue,
  WorkerConfig,
} from './agents/types.js';
export type { BlockRun, CodeOptions, CodeTurn, Guard, PaceSignal, Sandbox } from './core/code.js';
export type {
  ChildOptions,
  Engine,
  EngineOptions,
  Gate,
  StopCondition,
  SubAgent,
  Supervision,
  TextStream,
  Tool,
  ToolContext,
} from './core/engine.js';
export { type ErrorInfo, RookeryError } from './core/errors.js';
export type { EngineEvent, EngineState } from './core/events.js';
export type { Message } from './core/messages.js';
export type { Adapter, AdapterPart, ModelOptions } from './core/model.js';
export type { FileChange, ItemResult, Outcome, OutcomeCheck, Result, Status } from './core/result.js';
export type { Budget, PricingMap, Usage } from './core/usage.js';
export type { Wait } from './core/waits.js';
export { instrument } from './items/instrument.js';
export { llm } from './items/llm.js';
export type { Item } from './items/types.js';
export type { Store } from './ledger/store.js';
export type { RunSummary, RunView } from './ledger/views.js';
export { readMcpConfig } from './mcp/config/read.js';
export type { McpServer } from './mcp/server.js';
export { createRuntime, type Runtime, type RuntimeOptions } from './open.js';
export { externalCallbackStop, tokenBudgetStop, wallClockStop } from './runtime/options/stop-conditions.js';
export { type Content, type ContentPart, content } from './tools/content.js';
export { toolsFrom } from './tools/module.js';
export { ToolRegistry } from './tools/registry.js';
export { tool } from './tools/tool.js';
export { sleep, waitFor } from './tools/wait.js';
export { workspaceTools } from './workspace/tools.js';
