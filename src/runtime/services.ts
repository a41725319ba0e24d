import type { McpConnections } from '../mcp/connect.js';
import type { TaskServices } from '../task/services.js';
import type { ToolPool } from '../tools/pool.js';
import type { RunStores } from '../workspace/snapshots/stores.js';
import type { Hosts } from './hosts/hosts.js';

/** What all the engines of one runtime share. */
export interface Services extends TaskServices {
  hosts: Hosts;
  toolPool: ToolPool;
  mcp: McpConnections;
  stores: RunStores;
  limits: { maxDepth: number; maxDelegations: number };
  /** The highest `seq` of any stopped engine. One that is spawned again goes on from here, so its `seq` still increases. */
  retiredSeq: number;
  closing: boolean;
}
