// Puts the parts together into a runtime.

import { AsyncResource } from 'node:async_hooks';
import { availableParallelism } from 'node:os';
import { loadPeers } from './agents/broker.js';
import { conversationAt } from './agents/conversation.js';
import { type Office, offices } from './agents/office.js';
import { checkAgents, checkConcurrency, describeAgents } from './agents/options.js';
import { Serving } from './agents/serving.js';
import type { Conversation, WorkerConfig } from './agents/types.js';
import { unservedWarner } from './agents/unserved.js';
import { Watch } from './agents/watch.js';
import { rowsFor } from './batch/rows.js';
import { deferred, settlesWithin } from './core/async.js';
import * as check from './core/check.js';
import type { Engine, EngineAgent, EngineOptions, Tool } from './core/engine.js';
import { closedError, loadPeer } from './core/errors.js';
import type { Logger } from './core/logger.js';
import type { McpServer } from './core/mcp.js';
import { SUSPENDED } from './core/result.js';
import type { Work } from './items/batches.js';
import { drive } from './items/handle.js';
import { createItems, type ItemService } from './items/index.js';
import { scopes } from './items/running.js';
import type { Inputs, ItemFunction, Items, IterOptions } from './items/types.js';
import type { ConversationFilter, ConversationSummary } from './ledger/inbox.js';
import type { Parting } from './ledger/jobs.js';
import { checkLedger, defaultLedger, LEASE_MS, openLedger } from './ledger/open.js';
import type { Store } from './ledger/store.js';
import { isPostgres } from './ledger/target.js';
import type { RunFilter, RunSummary, RunView } from './ledger/views.js';
import { McpConnections } from './mcp/connect.js';
import { type Accounts, accountsOn } from './runtime/accounts.js';
import { Call } from './runtime/call/call.js';
import { mainApi } from './runtime/call/remote-attempt.js';
import { type Decisions, decisionsOn } from './runtime/decisions.js';
import { deleteRun } from './runtime/delete.js';
import { sharedFlag } from './runtime/hosts/host.js';
import { Hosts } from './runtime/hosts/hosts.js';
import { checkLogger, defaultLogger } from './runtime/logger.js';
import type { Forest } from './runtime/tree/node.js';
import { spawnChild, spawnRoot } from './runtime/tree/spawn.js';
import { Leases } from './task/leases.js';
import { Limiters, type RateLimits } from './task/limiter.js';
import { ToolPool } from './tools/pool.js';
import type { TraceCall, TracingOptions } from './tracing/types.js';
import { RunStores } from './workspace/snapshots/stores.js';

export interface RuntimeLimits extends RateLimits {
  /** How many levels deep models may delegate. */
  maxDepth?: number;
  /** How many children models may start for one task, at all levels together. */
  maxDelegations?: number;
}

/** `Contexts` has the type of each named agent's `context`, by name. */
export interface RuntimeOptions<Contexts = Record<string, unknown>> {
  /** The most host threads to start. 0 runs machines and ledger on the calling thread. */
  threads?: number;
  /** A path, `':memory:'`, a `postgres://` URL or a `Store`. Defaults to `ROOKERY_LEDGER`, or `.rookery/ledger.db`. */
  ledger?: string | URL | Store;
  logger?: Logger;
  limits?: RuntimeLimits;
  /** How long a host thread may fail to answer before it is replaced. */
  watchdogMs?: number;
  /** How long a process that has stopped renewing its leases keeps its runs before another may take them over. */
  leaseMs?: number;
  /** Makes OpenTelemetry spans, through the tracer provider that the program has registered. */
  tracing?: boolean | TracingOptions;
  /** The named agents whose conversations and jobs this runtime runs. */
  agents?: WorkerConfig<Contexts>['agents'];
  /** How many tasks of each named agent run here at once. */
  concurrency?: number;
}

export interface Runtime<Contexts = Record<string, unknown>> extends Items, Decisions, Accounts, AsyncDisposable {
  spawn<Context = unknown>(options: EngineOptions<Context>): Promise<Engine<Context>>;
  /**
   * Returns a handle to a conversation, which works from any runtime on the ledger. Creating it does no I/O.
   * With an `owner`, a new conversation becomes that owner's, and anyone else's is `not_found`.
   */
  conversation<Name extends string>(
    agent: Name,
    id: string,
    options?: { owner?: string },
  ): Conversation<(Contexts & Record<string, unknown>)[Name]>;
  /** Newest first. */
  conversations(filter?: ConversationFilter): Promise<ConversationSummary[]>;
  /** Cancels a run and erases it. Accounts keep what it spent. */
  delete(runId: string): Promise<void>;
  /** Connects to an MCP server and returns its tools. The connection ends with the runtime, at the latest. */
  mcp(server: McpServer): Promise<Tool[]>;
  runs(filter?: RunFilter): Promise<RunSummary[]>;
  /** `after` is the `next` of the page before. A page has `limit` steps: 5,000 by default, and at most 50,000. */
  inspect(runId: string, page?: { after?: number; limit?: number }): Promise<RunView>;
  /** Stops every engine and item, leaving unfinished tasks to be continued. Steps in flight get `drainMs` to finish first. */
  close(options?: { drainMs?: number }): Promise<void>;
}

const { integer, milliseconds, shape } = check;

const checkOptions = shape({
  threads: integer(0, 256),
  ledger: checkLedger,
  logger: checkLogger,
  limits: shape({
    maxConcurrentRequests: integer(1),
    requestsPerMinute: integer(1),
    tokensPerMinute: integer(1),
    maxDepth: integer(0),
    maxDelegations: integer(0),
  } satisfies check.Checks<RuntimeLimits>),
  watchdogMs: milliseconds(100),
  leaseMs: milliseconds(100),
  tracing: (value, path) => (check.isRecord(value) ? shape({ content: check.boolean }) : check.boolean)(value, path),
  agents: checkAgents,
  concurrency: checkConcurrency,
} satisfies check.Checks<RuntimeOptions>);

/** Tasks mostly wait for a model, and a person may be waiting for each. */
const DEFAULT_CONCURRENCY = 256;

/** Hosts mostly wait on the network, so a few serve thousands of engines. One core is left for the other threads. */
const DEFAULT_THREADS = Math.max(1, Math.min(4, availableParallelism() - 1));

/** Where no agent states its context this is a plain `Runtime`, so that runtimes with different agents have one type. */
export async function createRuntime<Contexts = Record<string, unknown>>(
  options?: RuntimeOptions<Contexts>,
): Promise<Record<keyof Contexts, unknown> extends Contexts ? Runtime : Runtime<Contexts>> {
  return (await openRuntime(options as RuntimeOptions)).runtime as Runtime & Runtime<Contexts>;
}

/** Returns the runtime together with its internal services, which the command line needs. */
export async function openRuntime(
  options: RuntimeOptions = {},
  onParting?: (id: string, parting: Parting) => void,
): Promise<{ runtime: Runtime; services: Forest; items: ItemService }> {
  checkOptions(options, 'options');
  const { agents, concurrency = DEFAULT_CONCURRENCY, leaseMs = LEASE_MS } = options;
  const url = nameOfLedger(options);
  const postgres = agents && url && isPostgres(url) ? { url, peers: await loadPeers() } : undefined;
  const closing = new AbortController();
  // Started outside any item's async context, since the threads outlive an item that creates a runtime.
  const services = await scopes.outside(() => startServices(options, closing.signal));
  const { ledger, logger } = services;
  const items = createItems(services);
  const cutShort = deferred();
  let closed: Promise<void> | undefined;

  const watch = new Watch(ledger);
  const serving =
    agents && new Serving({ services, items, watch }, { agents, concurrency, postgres, leaseMs, onParting });
  const office: Office = {
    lingering: [],
    services,
    watch,
    agents: describeAgents(agents ?? {}),
    deskOf: (name: string) => serving?.desks.get(name),
    warnIfUnserved: unservedWarner(ledger, logger),
  };

  async function shutDown(drainMs: number): Promise<void> {
    const drainEnds = performance.now() + drainMs;
    services.closing = true;
    closing.abort(closedError());
    const handedBack = serving?.stop();
    const roots = [...services.nodes.values()].filter((node) => !node.parent);
    if (drainMs > 0) await settlesWithin(Promise.all([...roots.map((root) => root.drain()), items.drain()]), drainMs);
    await Promise.all([...roots.map((root) => root.stop('the runtime closed', SUSPENDED)), items.close()]);
    await handedBack;
    const lingerMs = drainEnds - performance.now();
    if (lingerMs > 0)
      await settlesWithin(
        Promise.race([Promise.all(office.lingering.map((linger) => linger())), cutShort.promise]),
        lingerMs,
      );
    const servers = services.mcp.close();
    await Promise.allSettled([services.hosts.close(), services.toolPool.close(), services.stores.close(), servers]);
    await ledger.close().finally(() => watch.close());
  }

  type Doer<Input> = ItemFunction<Input, unknown> | EngineAgent<Input>;
  function workOf<Input>(doer: Doer<Input>): Work<Input> {
    if (typeof doer === 'function') return { run: (item, input) => drive(item, (handle) => doer(input, handle)) };
    check.is('a function or engine options', check.isRecord)(doer, 'fn');
    return rowsFor(services, doer);
  }

  const runtime: Runtime = {
    spawn: async (engineOptions) =>
      (await spawnRoot(services, engineOptions as EngineOptions, { payer: items.current() })).handle,
    conversation(agent, id, settings = {}) {
      shape({ owner: check.string })(settings, 'options');
      return conversationAt(office, agent, id, settings);
    },
    conversations: (filter = {}) => ledger.call('conversations', filter),
    delete: (runId) => deleteRun(services, runId),
    item: items.item,
    map: async <Input>(inputs: Inputs<Input>, doer: Doer<Input>, settings?: IterOptions<Input>) =>
      items.map<Input, never>(inputs, workOf(doer), settings),
    iter: <Input>(inputs: Inputs<Input>, doer: Doer<Input>, settings?: IterOptions<Input>) =>
      items.iter<Input, never>(inputs, workOf(doer), settings),
    agent: items.agent,
    mcp: (server) => services.mcp.connect(server),
    runs: (filter = {}) => ledger.call('runs', filter),
    async inspect(runId, page = {}) {
      check.name(runId, 'runId');
      shape({ after: integer(0), limit: integer(1) })(page, 'page');
      return ledger.call('inspect', { ...page, runId });
    },
    ...decisionsOn(ledger),
    ...accountsOn(ledger),
    async close(closeOptions = {}) {
      shape({ drainMs: milliseconds(0) })(closeOptions, 'options');
      // A second close cuts a drain short.
      if (closed && !closeOptions.drainMs) {
        for (const node of services.nodes.values()) if (!node.parent) void node.interrupt(SUSPENDED);
        void items.close();
        cutShort.resolve();
      }
      closed ??= shutDown(closeOptions.drainMs ?? 0);
      return closed;
    },
    [Symbol.asyncDispose]: () => runtime.close(),
  };
  offices.set(runtime, office);
  try {
    await serving?.start();
  } catch (error) {
    await runtime.close();
    throw error;
  }
  return { runtime, services, items };
}

/** The ledger's path or URL, or `undefined` for a custom `Store`. */
function nameOfLedger({ ledger = defaultLedger() }: RuntimeOptions): string | undefined {
  return typeof ledger === 'string' || ledger instanceof URL ? String(ledger) : undefined;
}

async function loadTracing(options: true | TracingOptions): Promise<TraceCall> {
  const { startTracing } = await loadPeer('@opentelemetry/api', 'Tracing', () => import('./tracing/spans.js'));
  return startTracing(options === true ? {} : options);
}

async function startServices(options: RuntimeOptions, closing: AbortSignal): Promise<Forest> {
  const { threads = DEFAULT_THREADS, logger = defaultLogger(), watchdogMs = 10_000, leaseMs } = options;
  const { maxDepth = 4, maxDelegations = 200, ...rates } = options.limits ?? {};
  const traceCall = options.tracing ? await loadTracing(options.tracing) : undefined;
  const limiters = new Limiters(rates);

  // A moment later than the first host, which has more to load.
  const opening = Promise.resolve().then(() =>
    openLedger(options.ledger ?? defaultLedger(), { thread: threads > 0, leaseMs }),
  );
  const hosts = new Hosts(threads, { api: mainApi, ledger: opening, activity: sharedFlag(1024), watchdogMs }, logger);
  // The first host starts beside the ledger, which saves time and shows at once whether threads can start at all.
  const first = hosts.leastLoaded();
  try {
    await opening;
    await first.ready;
  } catch (error) {
    await hosts.close();
    await opening.then(
      (ledger) => ledger.close(),
      () => {},
    );
    throw error;
  }

  const ledger = await opening;
  return {
    ledger,
    leases: new Leases(ledger, logger),
    limiters,
    hosts,
    toolPool: new ToolPool({ size: Math.max(2, availableParallelism()), logger }),
    mcp: new McpConnections(logger, closing),
    stores: new RunStores(ledger, nameOfLedger(options)),
    logger,
    limits: { maxDepth, maxDelegations },
    spawnChild,
    // A call keeps its caller's async context, but for the item: the steps of an engine's tools are not that item's.
    startCall: (engine, request) =>
      new Call(
        engine,
        request,
        scopes.outside(() => new AsyncResource('RookeryCall')),
      ),
    traceCall,
    nodes: new Map(),
    retiredSeq: 0,
    closing: false,
  };
}
