import type { Awaitable } from './async.js';
import type { CodeOptions } from './code.js';
import type { Customer, PerTask } from './customer.js';
import type { EngineEvent, EngineState, EventType } from './events.js';
import type { McpServer } from './mcp.js';
import type { Message } from './messages.js';
import type { Adapter, ModelChoice, ToolChoice } from './model.js';
import type { FileChange, OutcomeCheck, Result, TypedResult } from './result.js';
import type { Infer, Schema } from './schema.js';
import type { Budget, PricingMap, Usage } from './usage.js';

export interface ToolContext<Context = unknown> {
  signal: AbortSignal;
  /** The same each time this call is run, across restarts, and different for every other call. */
  idempotencyKey: string;
  engineId: string;
  /** The task's `context`. */
  context: Context;
  /** The id of this call's wait, if the tool returns `waitFor()`. It can be answered even before the tool returns. */
  waitId: string;
  /** The folder of the engine's copy of the workspace, if it is isolated. */
  workspace?: string;
  /** Starts a child of the calling engine. Only an inline tool can: elsewhere it rejects. */
  spawnChild(options?: ChildOptions<Context>): Promise<Engine<Context>>;
}

/**
 * Its functions are typed as methods, so that a tool with typed arguments is still a `Tool`. `in` keeps that leniency from
 * the context: an agent must have all that its tools need.
 */
export interface Tool<Args = unknown, in Context = unknown> {
  readonly name: string;
  readonly description: string;
  readonly parameters?: Schema;
  readonly timeoutMs?: number;
  /** `'safe'` lets a call that a crash interrupted run again. */
  readonly replay?: 'safe' | 'unsafe';
  /** If this is a function, the call needs approval unless it returns `false`. */
  readonly needsApproval?: boolean | { rule(args: Args, task: { context: Context }): Awaitable<boolean> }['rule'];
  execute(args: Args, context: ToolContext<Context>): unknown;
}

/** A tool of the AI SDK, as its `tool()`, `dynamicTool()` or a provider makes it. */
export interface AiSdkTool extends Pick<Tool, 'timeoutMs' | 'replay'> {
  readonly inputSchema: object;
}

/** An array, a `ToolRegistry`, or an object whose keys name its tools. */
export type Tools<Context = unknown> =
  | Iterable<Tool<unknown, Context>>
  | Record<
      string,
      | (Omit<Tool<unknown, Context>, 'name'> & {
          name?: string;
          /** As a property, so that the context is checked as strictly as in a `Tool`. */
          execute: (args: never, context: ToolContext<Context>) => unknown;
        })
      | AiSdkTool
    >;

/** A tool without its `execute` function. */
export type ToolDescription = Omit<Tool, 'execute'>;

export interface StopContext {
  rounds: number;
  /** The call's active time. */
  elapsedMs: number;
  usage: Usage;
  /** The latest reply. */
  text: string;
}

export type StopCondition =
  | { type: 'tokens'; tokens: number }
  | { type: 'wall_clock'; ms: number }
  | { type: 'callback'; callback: (context: StopContext) => Awaitable<boolean> };

export interface Supervision {
  strategy?: 'one_for_one' | 'one_for_all' | 'rest_for_one';
  maxRestarts?: number;
  withinMs?: number;
  /** The wait before the first restart in a window. It doubles with each further one. */
  backoffMs?: number;
  onExhausted?: 'report' | 'escalate';
}

export type GateDecision = 'allow' | 'ask' | { deny: string };

/** A gate that throws denies the call. */
export type Gate<Context = unknown> = (call: {
  engineId: string;
  name: string;
  args: unknown;
  context: Context;
}) => Awaitable<GateDecision>;

/** Every callback here runs on the main thread. `Context` is the type of its tasks' `context`. */
export interface EngineOptions<Context = unknown> {
  id?: string;
  /** What the agent is for. A model that may hand work to it reads this, and so do MCP clients. */
  description?: string;
  model?: ModelChoice;
  adapter?: Adapter;
  /** Each takes over a request when the one before it has run out of tries or credit, or is not found. */
  fallback?: (ModelChoice | Adapter)[];
  systemPrompt?: PerTask<string, Context>;
  /** Read again at the start of each call. */
  tools?:
    | Tools<Context>
    | ((task: {
        context: Context;
        /** Returns an MCP server's tools. Tasks that pass the same object share one connection. */
        mcp(server: McpServer): Promise<Tool[]>;
      }) => Awaitable<Tools<Context>>);
  /** For the first request of each task. */
  toolChoice?: ToolChoice;
  /** Model calls per prompt. 0 sets no cap. */
  maxRounds?: number;
  toolExecution?: 'sequential' | 'parallel';
  stopConditions?: StopCondition[];
  retry?: { attempts?: number; backoffMs?: number; patienceMs?: number };
  timeouts?: { stepMs?: number; streamIdleMs?: number };
  budget?: Budget;
  pricingMap?: PricingMap;
  /** Gets every event of the engine and its descendants, each after the last one's promise has settled. */
  broadcast?: (event: EngineEvent) => unknown;
  textFlushInterval?: number;
  responseMode?: 'text' | 'blocks';
  checkGuardrail?: (text: string) => Awaitable<{ safe: boolean; label?: string }>;
  sanitizeOutput?: (text: string) => Awaitable<string>;
  /** Characters held back from a guarded stream. Left out, a reply is held until it is whole. */
  guardrailWindow?: number;
  outcomeChecks?: OutcomeCheck[];
  supervision?: Supervision;
  subAgents?: Record<string, SubAgent<Context>>;
  /** The agents that the model may hand the conversation to. */
  handoffs?: Record<string, Handoff<Context>>;
  mode?: 'tools' | 'code';
  code?: CodeOptions<PerTask<string, Context>>;
  gate?: Gate<Context>;
}

export interface ChildOptions<Context = unknown> extends EngineOptions<Context> {
  purpose?: string;
  inheritTools?: boolean;
  /** Gives the child, and all below it, a copy of the folder that its workspace tools or code mode use. */
  isolate?: boolean;
  sharedConversation?: boolean;
  restart?: 'on_failure' | 'never';
  restartFrom?: 'checkpoint' | 'start';
}

export interface SubAgent<Context = unknown> extends Omit<ChildOptions<Context>, 'id'> {
  /** Tells the model what this agent is for. */
  description: string;
  output?: Schema;
}

/** An agent that can be handed the conversation. The omitted options are set on the engine, and apply to every agent. */
export interface Handoff<Context = unknown>
  extends Omit<EngineOptions<Context>, 'id' | 'broadcast' | 'supervision' | 'stopConditions' | 'mode' | 'code'> {
  description: string;
  inheritTools?: boolean;
}

/** A file path, an `http(s):`, `data:` or `file:` URL, or the image's bytes. */
export type ImageSource = string | URL | Uint8Array;

/** A PDF or a text file: its path, its `http(s):`, `data:` or `file:` URL, or its bytes, which as a string are in base64. */
export type FileSource = string | URL | { data: string | Uint8Array; mediaType?: string; name?: string };

export interface CallOptions<Context = unknown> extends Customer<Context> {
  signal?: AbortSignal;
  /** A known id returns the stored result if the task completed, and otherwise continues it. */
  taskId?: string;
}

export interface SingleTurnOptions<Context = unknown> extends CallOptions<Context> {
  toolsEnabled?: boolean;
  streaming?: boolean;
}

export interface StreamOptions<S extends Schema = Schema, Context = unknown> extends CallOptions<Context> {
  output?: S;
  toolChoice?: ToolChoice;
  images?: ImageSource[];
  files?: FileSource[];
  maxRounds?: number;
}

export interface ResponseOptions<S extends Schema = Schema, Context = unknown> extends StreamOptions<S, Context> {
  streaming?: boolean;
  onChunk?: (text: string) => unknown;
}

export interface TaskOptions<S extends Schema = Schema, Context = unknown> extends StreamOptions<S, Context> {
  taskName?: string;
  /** Shown to the model after the prompt: a string as it is, anything else as JSON. */
  taskContext?: unknown;
  completionPhrases?: string[];
  onCompletion?: (result: TypedResult<Infer<S>>) => unknown;
  onMessage?: (message: Message) => unknown;
  /** `false` leaves out `task_started` and `task_progressed`. */
  enableEvents?: boolean;
}

export interface TurnOptions<Context = unknown> extends CallOptions<Context> {
  /** Gets the events of this turn, as `broadcast` does. */
  sink?: (event: EngineEvent) => unknown;
}

export interface TextStream<Output = unknown> extends AsyncIterableIterator<string> {
  readonly result: Promise<TypedResult<Output>>;
}

/** The main thread's handle on an engine. Run methods resolve however the call ends, and reject only on misuse. */
export interface Engine<Context = unknown> {
  readonly id: string;
  readonly state: EngineState;
  /** The thread that hosts the engine now. */
  readonly threadId: number;
  readonly parent: Engine | undefined;
  /** Those that have not stopped, in the order they were spawned. */
  readonly children: readonly Engine[];

  on(type: 'event', listener: (event: EngineEvent) => unknown): this;
  on<Type extends EventType>(type: Type, listener: (event: EngineEvent<Type>) => unknown): this;
  off(type: 'event' | EventType, listener: (event: never) => unknown): this;
  /** Events from now until the engine stops. */
  events(): AsyncIterableIterator<EngineEvent>;

  runSingleTurn(prompt: string, options?: SingleTurnOptions<Context>): Promise<Result>;
  runResponse<S extends Schema = Schema>(
    prompt: string,
    options?: ResponseOptions<S, Context>,
  ): Promise<TypedResult<Infer<S>>>;
  runTask<S extends Schema = Schema>(prompt: string, options?: TaskOptions<S, Context>): Promise<TypedResult<Infer<S>>>;
  stream<S extends Schema = Schema>(prompt: string, options?: StreamOptions<S, Context>): TextStream<Infer<S>>;
  turn(history: readonly Message[], userMessage: string | Message, options?: TurnOptions<Context>): Promise<Result>;
  /** Continues the oldest paused call, or else the latest call if it did not complete, with the children it delegated to. */
  resume(options?: { signal?: AbortSignal }): Promise<Result>;

  spawnChild(options?: ChildOptions<Context>): Promise<Engine<Context>>;
  /** Resolves once the message is in the ledger. The model sees it in the engine's next request. */
  send(text: string): Promise<void>;
  cancel(): Promise<void>;
  stop(): Promise<void>;
  /** Replaces the budget. What has been spent still counts against the new one. */
  setBudget(budget: Budget): Promise<void>;
  /** Applies from the next call on. */
  addStopCondition(condition: StopCondition): this;

  /** For an isolated child: a unified diff of its copy against what it was given. */
  diff(): Promise<string>;
  /** Merges those changes into the parent's folder, all or none, and resolves with the files that changed there. */
  apply(): Promise<FileChange[]>;

  /** The whole conversation, without the system prompt. */
  messages(): Promise<Message[]>;
  /** All that this engine and its descendants have spent. */
  usage(): Promise<Usage>;
}

/** An engine for each input: a row of a batch, or a worker's job. Its `budget` is each input's own. */
export interface EngineAgent<Input = unknown, Context = unknown>
  extends Omit<EngineOptions<Context>, 'id'>,
    Pick<TaskOptions, 'output' | 'completionPhrases'> {
  /** Without it a string is the prompt, and any other input is shown as JSON. It must return the same prompt each time. */
  prompt?(input: Input): string;
}
