// All that a run did, as a replay needs it and as `rookery export` writes it.
import type { ErrorInfo } from '../core/errors.js';
import type { Json } from '../core/messages.js';
import type { Step } from '../core/steps.js';
import type { NodeSpec, TaskKey, TaskStatus } from './protocol.js';
import type { ApprovalDecision } from './waits.js';

export type RecordedNode = Pick<NodeSpec, 'id' | 'kind' | 'purpose' | 'conversation' | 'originTask' | 'meta' | 'agent'>;

export interface RecordedTask extends TaskKey {
  status: TaskStatus;
  reason?: string;
  error?: ErrorInfo;
  degraded?: string;
  /** The options of its call, and its context. */
  meta?: Json;
  /** It ran on a history that its caller kept. */
  hadHistory?: true;
  /** By call id. A request that nobody answered has no decision. */
  approvals: { callId: string; decision?: ApprovalDecision }[];
  /** Without those that were rewound. */
  steps: Step[];
}

/** Parents come before their children, and tasks in the order in which they were opened. */
export interface Recording {
  nodes: RecordedNode[];
  tasks: RecordedTask[];
}
