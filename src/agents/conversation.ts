// A conversation's address. It holds nothing but its name: every method goes to the ledger.
import * as check from '../core/check.js';
import { CUSTOMER_CHECKS, type Customer, customerOf } from '../core/customer.js';
import { RookeryError } from '../core/errors.js';
import { checkName, randomId } from '../core/ids.js';
import { MAX_JSON_CHARACTERS } from '../core/json.js';
import type { UserMessage } from '../core/messages.js';
import { sumUsage } from '../core/usage.js';
import type { NewPost, PostRequest } from '../ledger/inbox.js';
import { loadAttachments, type Sources } from '../models/attachments/load.js';
import { digest } from '../runtime/call/requests.js';
import { ATTACHMENT_CHECKS } from '../runtime/options/checks.js';
import { messagesIn } from '../runtime/tree/messages.js';
import { type Office, sourceOf } from './office.js';
import { checkAgentName, checkConversationId } from './options.js';
import { Position } from './position.js';
import { eventsFrom, resultOf } from './reading.js';
import type { Conversation, PostOptions, Schedule } from './types.js';

const { shape } = check;

const MAX_WAITS = 10_000;
/** How often a rewind asks again, while a cancelled task is still winding down. */
const REWIND_MS = 100;

export const checkPrompt: check.Check = (value, path) => {
  check.string(value, path);
  const { length } = value as string;
  if (length > MAX_JSON_CHARACTERS)
    check.refuse(`${path} is ${length} characters long, and the limit is ${MAX_JSON_CHARACTERS}.`);
};

const checkPost = shape({
  ...CUSTOMER_CHECKS,
  taskId: checkName,
  ...ATTACHMENT_CHECKS,
  at: check.date,
  whenBusy: check.oneOf('queue', 'steer', 'interrupt', 'refuse'),
} satisfies check.Checks<PostOptions>);

const checkTimeZone: check.Check = (value, path) => {
  check.name(value, path);
  try {
    Intl.DateTimeFormat('en', { timeZone: value as string });
  } catch {
    check.refuse(
      `${path} must be a time zone such as Europe/Paris, and ${JSON.stringify(String(value).slice(0, 60))} is none.`,
    );
  }
};

/** With a colon, croner would take the line for a date. */
const checkCron = check.is(
  "a cron line, such as '0 9 * * MON-FRI'",
  (value) => typeof value === 'string' && /^[^:]{1,200}$/.test(value),
);

const checkSchedule = shape(
  {
    ...CUSTOMER_CHECKS,
    cron: checkCron,
    timeZone: checkTimeZone,
    prompt: checkPrompt,
  } satisfies check.Checks<Schedule>,
  ['cron', 'prompt'],
);

async function requestOf(content: string, options: Customer & Sources): Promise<PostRequest> {
  const customer = customerOf(options);
  const prompt: UserMessage = { role: 'user', content, ...(await loadAttachments(options)) };
  return { prompt, ...customer };
}

/** With an `owner`, it is that owner's conversation or none. */
export function conversationAt(
  office: Office,
  agent: string,
  name: string,
  { owner, ownersLimit }: Pick<NewPost, 'owner' | 'ownersLimit'> = {},
): Conversation {
  checkAgentName(agent, 'agent');
  checkConversationId(name, 'id');
  if (owner !== undefined) checkName(owner, 'options.owner');
  const source = sourceOf(office, agent, name, owner);
  const { ledger, watch, runId } = source;
  const desk = office.deskOf(agent);
  /** Posts and cancels are stored in the order of their calls, though a post may take longer to load its files. */
  let loading: Promise<unknown> = Promise.resolve();

  /** Makes later posts and cancels wait until `work` has settled. */
  function inTurn<T>(work: Promise<T>): Promise<T> {
    loading = Promise.allSettled([work]).then(() => {});
    return work;
  }

  /** Returns undefined for a conversation that has had no post. */
  async function ownNode() {
    const [node] = await Promise.all([
      ledger.call('node', { id: runId }),
      owner !== undefined && ledger.call('isThere', { runId, owner }),
    ]);
    if (node && node.agent !== agent) throw new RookeryError('run_conflict', `The run ${runId} is not a conversation.`);
    return node;
  }

  return {
    id: runId,

    async post(prompt, options = {}) {
      checkPrompt(prompt, 'prompt');
      checkPost(options, 'options');
      const { taskId = randomId('task'), whenBusy } = options;
      const at = options.at?.getTime();
      if (at !== undefined && (whenBusy ?? 'queue') !== 'queue')
        check.refuse('A post with options.at is always queued, so it takes no whenBusy.');
      const loaded = requestOf(prompt, options);
      const request = await inTurn(Promise.allSettled([loading, loaded]).then(() => loaded));
      const posting = ledger.call('post', {
        runId,
        agent,
        owner,
        ownersLimit,
        taskId,
        request,
        fingerprint: digest(request.prompt),
        at,
        whenBusy,
      });
      await (desk?.withPoster(runId, taskId, posting) ?? posting);
      watch.ring(runId);
      if (!desk) await office.warnIfUnserved(agent);
      return { taskId };
    },

    async result(taskId) {
      if (taskId !== undefined) checkName(taskId, 'taskId');
      await loading;
      return resultOf(source, taskId);
    },

    events(options = {}) {
      shape({ after: check.string, signal: check.signal })(options, 'options');
      const { after, signal } = options;
      // Found now, and not at the first read, by when the task may be over.
      const start =
        after === undefined
          ? ledger.call('markBeforeTask', { runId }).then((mark) => new Position(runId, mark))
          : Promise.resolve(Position.at(runId, after));
      start.catch(() => {});
      return eventsFrom(source, start, signal);
    },

    messages: async () => ((await ownNode()) ? messagesIn(ledger, { id: runId, conversation: runId }) : []),
    waits: async () => ((await ownNode()) ? ledger.call('waits', { id: runId, limit: MAX_WAITS }) : []),
    usage: async () => sumUsage([(await ownNode())?.spent]),

    async cancel() {
      await inTurn(loading.then(ownNode).then((node) => node && ledger.call('cancel', { id: runId })));
      watch.ring(runId);
    },

    async schedule(scheduleName, schedule) {
      checkConversationId(scheduleName, 'name');
      checkSchedule(schedule, 'schedule');
      const { cron, timeZone = 'UTC', prompt } = schedule;
      const request = await requestOf(prompt, schedule);
      const nextAt = await ledger.call('schedule', {
        runId,
        agent,
        owner,
        name: scheduleName,
        cron: cron.trim(),
        timeZone,
        request,
      });
      if (!desk) await office.warnIfUnserved(agent);
      return { nextAt: new Date(nextAt) };
    },

    async unschedule(scheduleName) {
      checkConversationId(scheduleName, 'name');
      await ownNode();
      return ledger.call('unschedule', { runId, name: scheduleName });
    },

    async fork(id, options = {}) {
      shape({ before: checkName })(options, 'options');
      const fork = conversationAt(office, agent, id, { owner });
      await ownNode();
      await ledger.call('fork', { runId, as: fork.id, before: options.before });
      return fork;
    },

    async rewind(options) {
      shape({ before: checkName }, ['before'])(options, 'options');
      await ownNode();
      using subscription = watch.subscribe(runId);
      while (!(await ledger.call('rewindTo', { runId, before: options.before }))) await subscription.next(REWIND_MS);
    },
  };
}
