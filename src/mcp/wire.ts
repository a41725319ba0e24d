import type { Transport } from '@modelcontextprotocol/client';

/** One of the official client's transports, with what it lacks. */
export interface Wire {
  transport: Transport;
  /** Why the connection failed, if the wire knows better than the error does. */
  explain(error: unknown): string | undefined;
  /** Leaves no process or socket behind. */
  close(): Promise<void>;
}
