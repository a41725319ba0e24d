// Who is measured, on what, and which figures are reported.

/**
 * `module` exports `open`, and `packages` are those whose versions a report names.
 * A `durable` contender keeps its conversations in a database.
 */
export const CONTENDERS = {
  floor: { module: 'floor', packages: [] },
  rookery: { module: 'rookery', packages: ['rookery', 'better-sqlite3'], durable: true },
  'rookery-0': { module: 'rookery', packages: ['rookery'], durable: true, threads: 0 },
  'rookery-2': { module: 'rookery', packages: ['rookery'], durable: true, threads: 2 },
  'pi-agent-core': { module: 'pi-agent-core', packages: ['@earendil-works/pi-agent-core', '@earendil-works/pi-ai'] },
  'pi-durable': {
    module: 'pi-durable',
    packages: ['@earendil-works/pi-durable', '@earendil-works/pi-ai'],
    durable: true,
  },
  'openai-agents': { module: 'openai-agents', packages: ['@openai/agents'] },
  ai: { module: 'ai', packages: ['ai', '@ai-sdk/openai'] },
  langgraph: {
    module: 'langgraph',
    packages: ['langchain', '@langchain/langgraph', '@langchain/langgraph-checkpoint-sqlite', 'better-sqlite3'],
    durable: true,
  },
  mastra: { module: 'mastra', packages: ['@mastra/core', '@mastra/memory', '@mastra/libsql'], durable: true },
};

export const WORKLOADS = {
  'fan-out': { agents: 500, scenario: { rounds: 5 } },
  conversations: { agents: 500, scenario: { rounds: 1, posts: 5 } },
  cpu: { agents: 40, scenario: { rounds: 5, spinMs: 20 } },
  long: { agents: 1, scenario: { rounds: 200, resultBytes: 2048 } },
  parked: { agents: 2000, scenario: { rounds: 0 }, parked: true },
  cold: { agents: 1, scenario: { rounds: 0 } },
};

export const isPeer = (name) => !['floor', 'rookery'].includes(CONTENDERS[name].module);

/** Conversations are for the contenders that store them, and for the floor. */
export const takesPart = (name, { scenario }) => !scenario.posts || CONTENDERS[name].durable || name === 'floor';

/** In every row, less is better. */
export const ROWS = [
  { title: 'fan-out: 500 × 5 rounds, inline tool', workload: 'fan-out', measure: 'runMs', unit: 'ms' },
  {
    title: 'conversations: 500 stored × 5 posts, a tool call in each',
    workload: 'conversations',
    measure: 'runMs',
    unit: 'ms',
  },
  { title: 'their database', workload: 'conversations', measure: 'databaseMB', unit: 'MB' },
  { title: 'CPU: 40 × 5 rounds, tool spins 20 ms', workload: 'cpu', measure: 'runMs', unit: 'ms' },
  { title: 'longest main-loop stall in that', workload: 'cpu', measure: 'stallMs', unit: 'ms' },
  { title: 'long: 1 × 200 rounds, 2 KB results', workload: 'long', measure: 'runMs', unit: 'ms' },
  { title: 'its database', workload: 'long', measure: 'databaseMB', unit: 'MB' },
  { title: 'parked: 2,000 waiting, live heap each', workload: 'parked', measure: 'heapKiB', unit: 'KiB' },
  { title: 'cold: import and one turn', workload: 'cold', measure: 'coldMs', unit: 'ms' },
];
