export interface CommonOptions {
  /** Prefixes the names of its tools: `files` makes `files_read_file`. */
  name?: string;
  /** For each call. */
  timeoutMs?: number;
  /**
   * `true` requires approval for all of the server's tools, and `false` for none. By default, only the tools that it
   * marks as destructive need approval.
   */
  needsApproval?: boolean;
  /**
   * The tools that run without approval, by the server's own names. Any other needs approval, unless it is marked
   * read-only.
   */
  autoApprove?: string[];
  /** Offers only these tools, by the server's own names. `*` matches any text. */
  includeTools?: string[];
  /** Leaves these tools out, even if `includeTools` has them. */
  excludeTools?: string[];
  /** Disconnects after this long with no call. The next call connects again. */
  idleMs?: number;
  /** Closes the connection for good. */
  signal?: AbortSignal;
}

/** A server that Rookery starts, and speaks to over stdio. */
export interface StdioMcpServer extends CommonOptions {
  command: string;
  args?: string[];
  /** Added to the few variables that a server inherits, such as `PATH` and `HOME`. */
  env?: Record<string, string>;
  cwd?: string;
}

/** A server that is reached over HTTP. */
export interface HttpMcpServer extends CommonOptions {
  url: string | URL;
  headers?: Record<string, string>;
  /** `'sse'` is the older transport. By default it is tried only if the server refuses streamable HTTP. */
  transport?: 'http' | 'sse';
  /** An `OAuthClientProvider` or an `AuthProvider` of `@modelcontextprotocol/client`. */
  authProvider?: object;
  /** The query that the user's browser came back with. Its code is exchanged for tokens before connecting. */
  authCallback?: URLSearchParams;
}

export type McpServer = StdioMcpServer | HttpMcpServer;
