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
