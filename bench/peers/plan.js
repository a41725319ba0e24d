// Who is measured, on what, and what Rookery must reach.

/** `module` exports `open`, and `packages` are those whose versions a report names. */
export const CONTENDERS = {
  floor: { module: 'floor', packages: [] },
  rookery: { module: 'rookery', packages: ['rookery', 'better-sqlite3'] },
  'rookery-0': { module: 'rookery', packages: ['rookery'], threads: 0 },
  'rookery-2': { module: 'rookery', packages: ['rookery'], threads: 2 },
  'pi-agent-core': { module: 'pi-agent-core', packages: ['@earendil-works/pi-agent-core', '@earendil-works/pi-ai'] },
  'pi-durable': { module: 'pi-durable', packages: ['@earendil-works/pi-durable', '@earendil-works/pi-ai'] },
  'openai-agents': { module: 'openai-agents', packages: ['@openai/agents'] },
  ai: { module: 'ai', packages: ['ai', '@ai-sdk/openai'] },
  langgraph: {
    module: 'langgraph',
    packages: ['langchain', '@langchain/langgraph', '@langchain/langgraph-checkpoint-sqlite', 'better-sqlite3'],
  },
};

export const WORKLOADS = {
  'fan-out': { agents: 500, scenario: { rounds: 5 } },
  cpu: { agents: 40, scenario: { rounds: 5, spinMs: 20 } },
  long: { agents: 1, scenario: { rounds: 200, resultBytes: 2048 } },
  parked: { agents: 2000, scenario: { rounds: 0 }, parked: true },
  cold: { agents: 1, scenario: { rounds: 0 } },
};

const PEER = 'pi-agent-core';
const faster = (than, times) => ({ than, ratio: (ours, theirs) => theirs / ours, says: 'faster than', min: times });
const within = (than, times) => ({ than, ratio: (ours, theirs) => ours / theirs, says: 'the time of', max: times });

/** A target with `than` bounds a ratio, and one without bounds the figure itself. */
export const ROWS = [
  {
    title: 'fan-out: 500 × 5 rounds, inline tool',
    workload: 'fan-out',
    measure: 'runMs',
    unit: 'ms',
    targets: [faster(PEER, 2), within('floor', 1.5)],
  },
  {
    title: 'CPU: 40 × 5 rounds, tool spins 20 ms',
    workload: 'cpu',
    measure: 'runMs',
    unit: 'ms',
    targets: [faster(PEER, 1.6)],
  },
  { title: 'longest main-loop stall in that', workload: 'cpu', measure: 'stallMs', unit: 'ms', targets: [{ max: 50 }] },
  {
    title: 'long: 1 × 200 rounds, 2 KB results',
    workload: 'long',
    measure: 'runMs',
    unit: 'ms',
    targets: [faster(PEER, 1)],
  },
  { title: 'its database', workload: 'long', measure: 'databaseMB', unit: 'MB', targets: [{ max: 1 }] },
  {
    title: 'parked: 2,000 waiting, live heap each',
    workload: 'parked',
    measure: 'heapKiB',
    unit: 'KiB',
    targets: [{ max: 35 }],
  },
  { title: 'cold: import and one turn', workload: 'cold', measure: 'coldMs', unit: 'ms', targets: [within(PEER, 1.3)] },
];
