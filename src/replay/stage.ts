// A scratch runtime on which recordings are run again, any number at once and under one budget.
import { engineOf } from '../batch/agent.js';
import { refuse } from '../core/check.js';
import type { ChildOptions } from '../core/engine.js';
import type { EngineEvent } from '../core/events.js';
import { nameOf, parentIdOf } from '../core/ids.js';
import type { UserMessage } from '../core/messages.js';
import { CANCELLED } from '../core/result.js';
import type { Budget } from '../core/usage.js';
import type { RecordedNode, RecordedTask, Recording } from '../ledger/recording.js';
import { openRuntime, type RuntimeOptions } from '../open.js';
import { type CallRequest, requestFor, withoutInstructions } from '../runtime/call/requests.js';
import { lastReply } from '../runtime/call/transcript.js';
import type { Spawned } from '../runtime/tree/node.js';
import { spawnChild, spawnRoot } from '../runtime/tree/spawn.js';
import type { TaskMeta } from '../runtime/tree/unfinished.js';
import { differencesOf } from './compare.js';
import { forReplay } from './options.js';
import { Player } from './player.js';
import { sideOf } from './sides.js';
import { givenTasks, promptOf, refuseUnreplayable, replayable, schemaOf } from './tasks.js';
import type { Replay, ReplayOptions } from './types.js';

/** Pays for all the replays on a stage. */
export const ACCOUNT = 'replay';

export interface Casting extends Pick<ReplayOptions, 'agent' | 'child' | 'compare'> {
  appliesFreely?: boolean;
}

export interface StageOptions extends Pick<RuntimeOptions, 'threads' | 'limits' | 'logger'> {
  hasModels: boolean;
  budget?: Budget;
}

/** The task as it was asked, with the agent's own schema and phrases if it has any. */
function requestOf(task: RecordedTask, node: RecordedNode, agent: Casting['agent'] | undefined): CallRequest {
  const { singleTurn, toolsEnabled, toolChoice, context, ...meta } = (task.meta ?? {}) as TaskMeta;
  const prompt = promptOf(task) as UserMessage;
  return requestFor(
    { ...prompt, content: withoutInstructions(prompt.content) },
    {
      taskId: task.taskId,
      singleTurn,
      toolsEnabled,
      toolChoice,
      context,
      accounts: [ACCOUNT],
      history: task.hadHistory && [],
      // A conversation's cap is its agent's.
      maxRounds: node.agent ? undefined : meta.maxRounds,
      output: agent?.output ?? schemaOf(task),
      completionPhrases: agent?.completionPhrases ?? meta.completionPhrases,
    },
  );
}

export async function openStage({ hasModels, budget, limits, ...rest }: StageOptions) {
  // A recorded delegation was within whatever limits there were.
  const unlimited = { maxDepth: Number.MAX_SAFE_INTEGER, maxDelegations: Number.MAX_SAFE_INTEGER };
  const { runtime, services } = await openRuntime({
    ...rest,
    ledger: ':memory:',
    limits: hasModels ? limits : unlimited,
  });
  const { ledger } = services;
  if (budget) await ledger.call('setAccount', { name: ACCOUNT, budget });
  /** By run id, the replay that has that id in the scratch ledger. */
  const turns = new Map<string, Promise<unknown>>();

  async function run(recording: Recording, { agent, child, appliesFreely }: Casting, player: Player): Promise<void> {
    const nodes = new Map(recording.nodes.map((node) => [node.id, node]));
    const runId = recording.nodes[0]?.id as string;
    const listener = (event: EngineEvent) => {
      const call = event.type === 'approval_requested' && services.nodes.get(event.engineId)?.current;
      if (!call) return;
      const toolCall = lastReply(call.log.steps)?.toolCalls?.find(({ id }) => id === event.callId);
      const { approved, reason, args } = toolCall ? player.decide(call.task.key, toolCall) : { approved: true };
      // An edit that no longer fits the tool is for its schema to refuse, as the call's result.
      ledger.call('decide', { id: event.approvalId, approved, reason, args }).catch(() => call.interrupt(CANCELLED));
    };
    const options = forReplay({ ...engineOf(agent), id: runId }, hasModels);
    const root = await spawnRoot(services, options, { standIn: player, listener, appliesFreely });
    const engines = new Map<string, Spawned>([[runId, root]]);

    async function engineAt({ id, purpose, conversation }: RecordedNode): Promise<Spawned> {
      const known = engines.get(id);
      if (known) return known;
      const hadTools = recording.tasks.some(
        ({ nodeId, meta }) => nodeId === id && (meta as TaskMeta | undefined)?.tools,
      );
      const given: ChildOptions = child?.({ id, purpose }) ?? { inheritTools: hadTools };
      const own = { sharedConversation: conversation !== id, ...given, id: nameOf(id), purpose };
      const parent = await engineAt(nodes.get(parentIdOf(id) as string) as RecordedNode);
      engines.set(
        id,
        await spawnChild(parent, { ...forReplay(own, hasModels), ...(!hasModels && { restart: 'never' }) }),
      );
      return engines.get(id) as Spawned;
    }

    try {
      for (const task of givenTasks(recording)) {
        const node = nodes.get(task.nodeId) as RecordedNode;
        const request = requestOf(task, node, node.id === runId ? agent : undefined);
        await services.startCall(await engineAt(node), request).result;
      }
    } finally {
      await root.node.stop('the replay has ended');
    }
  }

  async function replay(whole: Recording, casting: Casting): Promise<Replay> {
    const recording = replayable(whole);
    refuseUnreplayable(recording, hasModels);
    const runId = recording.nodes[0]?.id as string;
    const player = new Player(recording, hasModels);
    const playing = (turns.get(runId) ?? Promise.resolve()).then(async () => {
      try {
        await run(recording, casting, player);
        return await ledger.call('recording', { runId });
      } finally {
        await ledger.call('prune', { runId, force: true }).catch(() => {});
      }
    });
    turns.set(
      runId,
      playing.then(
        () => {},
        () => {},
      ),
    );
    const replayed = await playing;
    const differences = differencesOf(recording, replayed, { offers: !hasModels, isolated: player.isolated });
    const [before, after] = [sideOf(recording), sideOf(replayed)];
    const same = casting.compare ? await casting.compare(before, after, differences) : differences.length === 0;
    if (typeof same !== 'boolean') refuse('compare must return true or false.');
    return { runId, same, differences, before, after };
  }

  return { runtime, replay };
}
