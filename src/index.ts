// The public API. Each export must stay backward compatible, and is named in the docs.

export { connectQueue } from './agents/index.js';
export type {
  Batch,
  Conversation,
  ConversationEvent,
  ConversationResult,
  ItemAgent,
  Job,
  JobResult,
  PostOptions,
  Queue,
  QueueOptions,
  Schedule,
  SubmitOptions,
  WorkerConfig,
} from './agents/types.js';
export type { Awaitable } from './core/async.js';
export type {
  BlockRun,
  CodeOptions,
  CodeTurn,
  Guard,
  PaceSignal,
  Sandbox,
  SandboxLevel,
  TableChanges,
} from './core/code.js';
export type { PerTask } from './core/customer.js';
export type {
  AiSdkTool,
  ChildOptions,
  Engine,
  EngineAgent,
  EngineOptions,
  FileSource,
  Gate,
  GateDecision,
  Handoff,
  ImageSource,
  ResponseOptions,
  SingleTurnOptions,
  StopCondition,
  StopContext,
  StreamOptions,
  SubAgent,
  Supervision,
  TaskOptions,
  TextStream,
  Tool,
  ToolContext,
  Tools,
  TurnOptions,
} from './core/engine.js';
export type { ErrorCode } from './core/error-codes.js';
export { type ErrorInfo, RookeryError } from './core/errors.js';
export type { BlockKind, EngineEvent, EngineState, EventBody, EventHeader, EventType } from './core/events.js';
export type { Logger } from './core/logger.js';
export type { HttpMcpServer, McpServer, StdioMcpServer } from './core/mcp.js';
export type {
  AssistantMessage,
  Json,
  Message,
  MessageFile,
  SystemMessage,
  ToolCall,
  ToolMessage,
  UserMessage,
} from './core/messages.js';
export type {
  Adapter,
  AdapterPart,
  LanguageModel,
  LanguageModelOptions,
  ModelChoice,
  ModelClient,
  ModelOptions,
  ModelRequest,
  ToolChoice,
  ToolSpec,
} from './core/model.js';
export type {
  FileChange,
  ItemResult,
  ItemStatus,
  Outcome,
  OutcomeCheck,
  OutcomeSubject,
  Result,
  Status,
  ToolResult,
  TypedItemResult,
  TypedResult,
} from './core/result.js';
export type { Infer, Schema, StandardSchema } from './core/schema.js';
export type { RequestTiming, StepKind, StepStatus } from './core/steps.js';
export type { Account, AccountBudget, Budget, PricingMap, StoredBudget, Usage } from './core/usage.js';
export type { Wait } from './core/waits.js';
export { instrument } from './items/instrument.js';
export { llm } from './items/llm.js';
export type { InstrumentOptions } from './items/request.js';
export type {
  BatchProgress,
  Item,
  ItemFunction,
  ItemOptions,
  ItemSettings,
  IterOptions,
  LlmOptions,
  MapOptions,
  StepContext,
  StepFunction,
  StepOptions,
} from './items/types.js';
export type { ConversationFilter, ConversationSummary, WhenBusy } from './ledger/inbox.js';
export type { BatchSummary } from './ledger/members.js';
export type { TaskStatus, WaitingFor } from './ledger/protocol.js';
export type { SqlQuery, SqlValue, Store } from './ledger/store.js';
export type {
  ApprovalView,
  NodeView,
  RunFilter,
  RunStatus,
  RunSummary,
  RunView,
  TaskView,
  TimelineStep,
} from './ledger/views.js';
export type { ApprovalDecision } from './ledger/waits.js';
export { readMcpConfig } from './mcp/config/read.js';
export { createRuntime, type Runtime, type RuntimeLimits, type RuntimeOptions } from './open.js';
export { externalCallbackStop, tokenBudgetStop, wallClockStop } from './runtime/options/stop-conditions.js';
export { type Content, type ContentPart, content } from './tools/content.js';
export { type ToolsFromOptions, toolsFrom } from './tools/module.js';
export { ToolRegistry } from './tools/registry.js';
export { type ToolOptions, tool } from './tools/tool.js';
export { type PendingWait, sleep, type WaitOptions, waitFor } from './tools/wait.js';
export type { TracingOptions } from './tracing/types.js';
export { type WorkspaceOptions, workspaceTools } from './workspace/tools.js';
