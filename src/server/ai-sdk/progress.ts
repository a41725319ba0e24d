import type { Status } from '../../core/result.js';

/** The data of a `data-agent` part. The part's id is the sub-agent's. */
export interface AgentProgress {
  name: string;
  /** The id of the sub-agent that started it, if one did. */
  parent?: string;
  status: 'running' | Status;
  toolCalls: number;
  /** The tool that it called last. */
  tool?: string;
  /** The start of what it said last. */
  text?: string;
}
