// What a model with sub-agents can do: start them, wait for them, look in on them, steer them and stop them.

import { abortable, settlesWithin } from '../../core/async.js';
import type { SubAgent } from '../../core/engine.js';
import { RookeryError } from '../../core/errors.js';
import { nameOf } from '../../core/ids.js';
import type { Json } from '../../core/messages.js';
import type { AgentNotes } from '../../core/reports.js';
import { isReply, type Step } from '../../core/steps.js';
import { clip } from '../../core/text.js';
import type { TaskStatus } from '../../ledger/protocol.js';
import type { ToolAnswer } from '../../threads/protocol.js';
import type { CallContext } from '../call/context.js';
import { parseOutput } from '../call/policies.js';
import { workIn } from '../call/transcript.js';
import type { Delegation } from '../tree/types.js';
import { changesOf } from './change-tools.js';
import { DELEGATED_TASK } from './delegations.js';
import type { ActingCall, BuiltInTool } from './toolbox.js';

/** Enough for most reports, while ten long ones still leave the parent room to think. */
const PREVIEW_LENGTH = 4_000;
const PAGE_LENGTH = 16_000;
/** Enough for the parent to recognise its own messages. */
const UNREAD_LENGTH = 500;

const ISOLATED = ' (It edits a copy of the workspace: call apply_changes to keep its work.)';

const ID = { type: 'string', description: 'The id that delegate gave.' };

function parameters(properties: Record<string, object>, required: string[]) {
  return { type: 'object', properties, required, additionalProperties: false };
}

type Head = { id: string; status: TaskStatus };

/** The step notes which agents the model now knows to have ended. One that has paused is doing no work. */
function answer<Told extends Head>(value: Told | Told[], failure?: string): ToolAnswer {
  const told = [value].flat() as Head[];
  const agents: AgentNotes = {
    working: told.filter(({ status }) => status === 'running').map(({ id }) => id),
    reported: told.filter(({ status }) => status !== 'running').map(({ id }) => id),
  };
  return { outcome: { content: JSON.stringify(value), json: true, notes: { agents }, ...(failure && { failure }) } };
}

/** A model knows its children by the last part of their ids, and can reach no engine but those. */
async function find({ node }: CallContext, name: string) {
  const id = `${node.id}/${name}`;
  const row = name.includes('/') ? undefined : await node.services.ledger.call('node', { id });
  const delegation = row?.meta as Delegation | undefined;
  if (!delegation) throw new RookeryError('not_found', `You have started no agent with the id ${name.slice(0, 80)}.`);
  return { id, agent: delegation.agent, live: node.services.nodes.get(id) };
}

/** A child that is steered as it answers may then say only "Understood", so the answers before its last belong to its report. */
function answersIn(steps: Step[]): string {
  const said = steps.filter((step) => isReply(step) || step.kind === 'input');
  const last = said.findLast(isReply);
  const answers = said.filter(
    (step, index) =>
      step === last ||
      (step.message?.role === 'assistant' && !step.message.toolCalls && said[index + 1]?.label === 'steer'),
  );
  return answers.map(({ message }) => message?.content).join('\n\n[After a further message]\n');
}

/** A child's state and its whole report, from the ledger, since the child may have stopped long ago. */
async function reportOf(call: ActingCall, name: string, signal: AbortSignal) {
  const { ledger } = call.node.services;
  const { id, agent, live } = await find(call, name);
  const [task, { steps }, mail] = await Promise.all([
    ledger.call('lastTask', { nodeId: id }),
    ledger.call('steps', { nodeId: id, taskId: DELEGATED_TASK }),
    ledger.call('mail', { nodeId: id }),
  ]);
  const status = call.delegations.isBlocked(id) ? 'running' : (task?.status ?? (live ? 'running' : 'cancelled'));
  const { text, rounds } = workIn(steps);
  const schema = call.settings.subAgents?.[agent]?.output;
  const parsed =
    schema && status === 'completed' ? await abortable(parseOutput(call, schema, text), signal) : undefined;
  const output = parsed && 'value' in parsed ? (parsed.value as Json) : undefined;
  const unread = status === 'running' ? '' : clip(mail.map((each) => each.text).join('\n'), UNREAD_LENGTH);
  const head = {
    id: name,
    status,
    reason: task?.reason,
    degraded: task?.degraded,
    unreadMessages: unread || undefined,
  };
  return {
    head,
    isolated: call.settings.subAgents?.[agent]?.isolate,
    rounds,
    steps,
    output,
    latest: text,
    text: output === undefined ? answersIn(steps) : JSON.stringify(output),
  };
}

async function previewOf(call: ActingCall, name: string, signal: AbortSignal) {
  const { head: state, isolated, text, output } = await reportOf(call, name, signal);
  const head = { ...state, ...(isolated && (await changesOf(call, `${call.node.id}/${name}`))) };
  if (text.length <= PREVIEW_LENGTH) return output === undefined ? { ...head, report: text } : { ...head, output };
  const more = `${text.length - PREVIEW_LENGTH} more characters: call read_report with offset ${PREVIEW_LENGTH}.`;
  return { ...head, report: text.slice(0, PREVIEW_LENGTH), more };
}

function delegate(
  agents: Record<string, SubAgent>,
): BuiltInTool<{ agent: string; task: string; background?: boolean }> {
  const list = Object.entries(agents).map(
    ([name, { description, isolate }]) => `- ${name}: ${description}${isolate ? ISOLATED : ''}`,
  );
  return {
    name: 'delegate',
    description: `Give a task to an agent and get its report. Several delegations in one reply run in parallel. The agents:\n${list.join('\n')}`,
    parameters: parameters(
      {
        agent: { type: 'string', enum: Object.keys(agents) },
        task: { type: 'string', minLength: 1, description: 'All that the agent needs to know.' },
        background: {
          type: 'boolean',
          description: 'Return its id at once. Call wait_for_agents before your final reply, which stops it.',
        },
      },
      ['agent', 'task'],
    ),
    replay: 'safe',
    async perform({ agent, task, background }, { call, step, callId, signal }) {
      const refusal = call.delegations.refusal(agent, step);
      if (refusal) return { outcome: { failure: 'refused', content: refusal } };
      const { id, spawned, running } = call.delegations.start(
        background ? { agent, step, task } : { agent, step },
        task,
      );
      if (background) return spawned.then(() => answer({ id: nameOf(id), status: 'running' }));

      call.tools.blocked.set(callId, () => call.delegations.isBlocked(id));
      const { held, refused } = await running;
      call.delegations.running.delete(id);
      if (held) return { ending: held };
      if (refused) return { outcome: { failure: 'error', content: `The agent could not start: ${refused}` } };
      const report = await previewOf(call, nameOf(id), signal);
      return answer(report, report.status === 'completed' ? undefined : report.status);
    },
  };
}

const waitForAgents: BuiltInTool<{ ids?: string[]; timeoutMs?: number }> = {
  name: 'wait_for_agents',
  description:
    'Wait for background agents and get their reports: those in ids, or else all that you started for this task.',
  parameters: parameters(
    {
      ids: { type: 'array', items: ID, maxItems: 200 },
      timeoutMs: { type: 'integer', minimum: 0, maximum: 86_400_000 },
    },
    [],
  ),
  replay: 'safe',
  async perform({ ids, timeoutMs }, { call, callId, signal }) {
    const { node, task, delegations } = call;
    const names = ids?.length
      ? ids
      : (await node.services.ledger.call('started', { id: node.id, originTask: task.key.taskId }))
          .filter(({ meta }) => (meta as Delegation | undefined)?.task !== undefined)
          .map(({ id }) => nameOf(id));
    const all = Promise.all(names.map((name) => delegations.running.get(`${node.id}/${name}`)));
    if (timeoutMs === undefined)
      call.tools.blocked.set(callId, () => names.some((name) => delegations.isBlocked(`${node.id}/${name}`)));
    node.tree.parking?.look();
    delegations.noteWaits({ forChildren: 1 });
    const settled = await (timeoutMs === undefined ? all : settlesWithin(all, timeoutMs));
    delegations.noteWaits({ forChildren: -1 });
    const held = settled && (await all).find((outcome) => outcome?.held)?.held;
    return held ? { ending: held } : answer(await Promise.all(names.map((name) => previewOf(call, name, signal))));
  },
};

const inspectAgent: BuiltInTool<{ id: string }> = {
  name: 'inspect_agent',
  description: 'See how far an agent has come, without waiting for it.',
  parameters: parameters({ id: ID }, ['id']),
  replay: 'safe',
  async perform({ id }, { call, signal }) {
    const { head, rounds, steps, latest } = await reportOf(call, id, signal);
    const tools = steps
      .filter(({ kind }) => kind === 'tool')
      .slice(-5)
      .map(({ label, status }) => `${label}: ${status}`);
    return answer({ ...head, rounds, latestTools: tools, latestReply: latest.slice(0, 500) });
  },
};

const messageAgent: BuiltInTool<{ id: string; text: string }> = {
  name: 'message_agent',
  description: 'Send a running agent a message, which it sees in its next request.',
  parameters: parameters({ id: ID, text: { type: 'string', minLength: 1 } }, ['id', 'text']),
  async perform({ id, text }, { call }) {
    const { id: nodeId, live } = await find(call, id);
    if (live && !live.stopping) await live.latest.handle.send(text);
    else if (!live && call.delegations.isUnreported(nodeId)) await call.node.write('send', { nodeId, text });
    else return { outcome: { failure: 'refused', content: `${id} has ended. Delegate a new task instead.` } };
    return { outcome: { content: JSON.stringify({ id, sent: true }), json: true } };
  },
};

const stopAgent: BuiltInTool<{ id: string }> = {
  name: 'stop_agent',
  description: 'Stop an agent, and get whatever it has said so far.',
  parameters: parameters({ id: ID }, ['id']),
  replay: 'safe',
  async perform({ id }, { call, signal }) {
    const child = await find(call, id);
    // A child that has paused has no call to end, and would come back with its parent.
    const written = call.node.write('giveUp', { id: child.id, reason: 'Its parent stopped it.' });
    await Promise.all([written, child.live?.stop('its parent asked')]);
    call.delegations.letGo(child.id);
    call.delegations.running.delete(child.id);
    return answer(await previewOf(call, id, signal));
  },
};

const readReport: BuiltInTool<{ id: string; offset?: number }> = {
  name: 'read_report',
  description: "Read an agent's report from a character offset.",
  parameters: parameters({ id: ID, offset: { type: 'integer', minimum: 0 } }, ['id']),
  replay: 'safe',
  async perform({ id, offset = 0 }, { call, signal }) {
    const { head, text } = await reportOf(call, id, signal);
    const end = offset + PAGE_LENGTH;
    return answer({ ...head, report: text.slice(offset, end), nextOffset: end < text.length ? end : undefined });
  },
};

const known = new WeakMap<object, BuiltInTool[]>();

export function delegationTools(agents: Record<string, SubAgent> | undefined): BuiltInTool[] {
  if (!agents || Object.keys(agents).length === 0) return [];
  const tools = known.get(agents) ?? [
    delegate(agents),
    waitForAgents,
    inspectAgent,
    messageAgent,
    stopAgent,
    readReport,
  ];
  known.set(agents, tools);
  return tools;
}
