import type { ChildOptions, Engine } from './engine.js';

/** The part of Standard Schema, with its JSON Schema extension, that Rookery uses. zod 4 schemas are such. */
export interface StandardSchema<Output = unknown> {
  readonly '~standard': {
    readonly validate: (value: unknown) => unknown;
    readonly types?: { readonly output: Output } | undefined;
  };
}

export type Schema = StandardSchema | Record<string, unknown>;

/** The type that a schema validates to. */
export type Infer<S> = S extends StandardSchema<infer Output> ? Output : Record<string, unknown>;

export interface ToolContext {
  signal: AbortSignal;
  /** The same each time this call is run, across restarts, and different for every other call. */
  idempotencyKey: string;
  engineId: string;
  /** Starts a child of the calling engine. Only an inline tool can: elsewhere it rejects. */
  spawnChild(options?: ChildOptions): Promise<Engine>;
}

export interface Tool<Args = unknown> {
  readonly name: string;
  readonly description: string;
  readonly parameters?: Schema;
  readonly timeoutMs?: number;
  /** `'safe'` lets a call that a crash interrupted run again. */
  readonly replay?: 'safe' | 'unsafe';
  readonly needsApproval?: boolean;
  execute(args: Args, context: ToolContext): unknown;
}

/** All of a tool but what it does. */
export type ToolDescription = Omit<Tool, 'execute'>;
