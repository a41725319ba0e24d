// An engine's loop. Phases do the work and report what happened; the guards here choose what comes next.
// Of several transitions for one event, the first whose guard holds is taken.
import { setup } from 'xstate';
import type { ErrorInfo } from '../src/core/errors.js';
import { type Ending, failure, HANDED_OFF, SUSPENDED } from '../src/core/result.js';
import type { When } from './run.js';

export type Phase = 'open' | 'judge' | 'prepare' | 'ask' | 'compact' | 'cut' | 'backOff' | 'act';

export interface RequestFailed {
  type: 'request_failed';
  error: ErrorInfo;
  retryable: boolean;
  /** Another model might do better: the error is retryable, or this one has no credit or is not found. */
  replaceable: boolean;
  /** The server refused images or PDFs, and a retry may omit them. Not so if an unanswered prompt has some. */
  canLeaveOut: boolean;
  /** The server is down or overloaded, and `retry.patienceMs` has not run out. */
  outage: boolean;
  /** How long to wait before a retry. */
  delayMs: number;
  /** Some of the reply's text has been emitted. */
  shown: boolean;
  /** The provider may have begun a reply. */
  begun: boolean;
}

interface Prepared {
  type: 'prepared';
  stopAsked: boolean;
  tokens: number;
  /** The window is nearly full, and a summary would make room. */
  crowded: boolean;
  /** The request is larger than the window. */
  overfull: boolean;
  /** The newest tool results can be cut, and there is little else to summarise. */
  cuttable: boolean;
}

/** What a phase reports. */
export type Finding =
  | { type: 'opened'; roundIsOpen: boolean; unjudged: boolean }
  | { type: 'judged'; ending?: Ending; steered: boolean; handedOff: boolean }
  | Prepared
  | { type: 'replied'; hasCalls: boolean }
  | RequestFailed
  | { type: 'over_budget'; ending: Ending }
  | { type: 'played_out'; ending: Ending }
  | { type: 'blocked'; label: string }
  | { type: 'summarised' }
  | { type: 'summary_incomplete' }
  | { type: 'nothing_to_summarise' }
  | { type: 'cut' }
  | { type: 'waited' }
  | { type: 'acted'; ending?: Ending }
  | { type: 'threw'; error: ErrorInfo };

/** What the machine tells a phase. */
export interface Tally {
  /** The index in `plan.models` of the model that the request goes to. */
  model: number;
  /** Requests to that model that have failed since the last good one, and used up a try. */
  failures: number;
  /** All failed tries since the last reply: `failures`, plus those during an outage and those to earlier models. */
  retries: number;
  /** Requests that overflowed the context since the last reply. Each calls for a deeper summary. */
  overflows: number;
  /** This model has failed before in this attempt, and a later one has answered. */
  maySkip: boolean;
  /** If this request fails, no try and no fallback model is left. */
  lastTry: boolean;
  /** Summaries in a row that were cut off, refused or empty. */
  incomplete: number;
  /** If this summary is incomplete, it is not requested again. */
  lastSummary: boolean;
  /** How long to wait before the next try. */
  backoffMs: number;
}

/** One attempt at a call, as the machine sees it. Tokens and transcripts stay behind this, out of events and context. */
export interface Work {
  readonly plan: {
    models: readonly unknown[];
    maxRounds: number;
    maxContextTokens?: number;
    retry: { attempts: number };
    hasReader: boolean;
  };
  /** The task's replies so far. */
  readonly rounds: number;
  /** How the main thread has told the call to end, if it has. */
  readonly ending: Ending | undefined;
  readonly draining: boolean;
  /** Never rejects. */
  run(phase: Phase, tally: Tally): Promise<Finding>;
  /** Tells listeners that a request will be made again: as retry number `retry`, or else after a summary. */
  announceRedo(failed: RequestFailed, retry?: number): void;
  announceFallback(failed: RequestFailed, from: number, to: number): void;
  /** Strips images and PDFs from this attempt's later requests to the current model. */
  leaveOutAttachments(): void;
  /** Leaves what the model has not yet replied to out of later tasks' requests. */
  withholdUnanswered(): void;
  interrupt(ending: Ending): void;
  end(ending: Ending): void;
}

export type Waiting = 'model' | 'limiter' | 'budget' | 'tool' | 'approval';

export type EngineMachineEvent =
  Finding | { type: 'run'; work: Work } | { type: `wait.${Waiting}` } | { type: 'drain' } | { type: 'stop' };

export interface Context extends Omit<Tally, 'maySkip' | 'lastTry' | 'lastSummary'> {
  /** Set from `run` until the machine is idle again. */
  work: Work;
  /** The server's message for the latest context overflow. Cleared by a summary or a cut. */
  overflow?: string;
  /** One of the models that this request has been to is in an outage that is worth waiting out. */
  mayReturn: boolean;
  /** The models before this one have already failed a request of this attempt, so each now gets one try. */
  suspects: number;
}

/** Each overflow halves what a summary keeps. After this many, it is not the conversation that is too large. */
const MAX_OVERFLOWS = 5;

const SUMMARY_TRIES = 3;

export const FRESH: Context = {
  work: undefined as never,
  model: 0,
  mayReturn: false,
  suspects: 0,
  failures: 0,
  retries: 0,
  overflows: 0,
  incomplete: 0,
  overflow: undefined,
  backoffMs: 0,
};

/** The next request goes to the first model again. The one that has answered is no longer a suspect. */
function answered({ model, suspects }: Context): Partial<Context> {
  return { model: 0, mayReturn: false, suspects: Math.min(suspects, model), failures: 0, retries: 0 };
}

type Args<Type> = { context: Context; event: Extract<EngineMachineEvent, { type: Type }> };
type Guard<Type> = (args: Args<Type>) => unknown;

function goes<Type>(description: string, test: Guard<Type>, target: string) {
  return { description, guard: { type: 'when', params: { test } } as const, target };
}

/** An action that changes the context. */
function set<Type>(changes: Partial<Context> | ((args: Args<Type>) => Partial<Context>)) {
  return (given: unknown) => {
    const args = given as Args<Type>;
    Object.assign(args.context, typeof changes === 'function' ? changes(args) : changes);
  };
}

/** A transition that ends the call, if `endingOf` returns an ending. */
function ends<Type>(description: string, endingOf: (args: Args<Type>) => Ending | false | undefined) {
  const end = (args: unknown) => (args as Args<Type>).context.work.end(endingOf(args as Args<Type>) as Ending);
  return { ...goes(description, endingOf, '#engine.idle'), actions: end };
}

/** Like `ends`, and also withholds the unanswered messages, which would get later tasks' requests refused too. */
function refused<Type>(description: string, endingOf: (args: Args<Type>) => Ending | false) {
  const transition = ends(description, endingOf);
  const withhold = (args: unknown) => (args as Args<Type>).context.work.withholdUnanswered();
  return { ...transition, actions: [withhold, transition.actions] };
}

/** A redirect or a wrong path is a bad request too, but says nothing of the content. */
function refusesContent({ code, status = 400 }: ErrorInfo): boolean {
  return code === 'bad_request' && (status === 400 || status === 415 || status === 422 || status === 451);
}

const interrupted = ends('cancelled, out of time or suspended', ({ context }) => context.work.ending);

function tooLarge({ overflow }: Context): Ending {
  const reason = "The request does not fit the model's context window, and nothing more can be summarised.";
  return { status: 'context_limit', reason: overflow ? `${reason} ${overflow}` : reason };
}

const hasFallback = ({ model, work }: Context) => model + 1 < work.plan.models.length;

function hasTries({ failures, model, suspects, work }: Context): boolean {
  return model >= suspects && failures + 1 < work.plan.retry.attempts;
}

/** `stream` or `onChunk` has had some of the reply. */
const isPastRecall = ({ context, event }: Args<'request_failed'>) => event.shown && context.work.plan.hasReader;

const machine = setup({
  types: { context: {} as Context, events: {} as EngineMachineEvent },
  guards: { when: (args, { test }: When) => Boolean(test(args as never)) },
  actions: {
    run({ context, self }, phase: Phase) {
      const { work, model, failures, retries, overflows, incomplete, backoffMs } = context;
      const lastTry = !hasTries(context) && !hasFallback(context);
      const maySkip = model < context.suspects && context.suspects < work.plan.models.length;
      const lastSummary = incomplete + 1 >= SUMMARY_TRIES;
      work
        .run(phase, { model, maySkip, failures, retries, overflows, lastTry, incomplete, lastSummary, backoffMs })
        .then((finding) => self.send(finding));
    },
    retry({ context, event }) {
      context.backoffMs = (event as RequestFailed).delayMs;
      context.work.announceRedo(event as RequestFailed, ++context.retries);
    },
    fallBack({ context, event }) {
      const { model, suspects, retries, mayReturn } = context;
      const failed = event as RequestFailed;
      Object.assign(context, {
        model: model + 1,
        suspects: Math.max(suspects, model + 1),
        failures: 0,
        retries: retries + 1,
        mayReturn: mayReturn || failed.outage,
      });
      context.work.announceFallback(failed, model, model + 1);
    },
    suspendIfDraining({ context: { work } }) {
      if (work.draining) work.interrupt(SUSPENDED);
    },
  },
});

const runs = (phase: Phase) => ({ type: 'run', params: phase }) as const;

/** A drain does not wait for a request that has not been sent. */
const unsent = { entry: 'suspendIfDraining', on: { drain: { actions: 'suspendIfDraining' } } } as const;

/** A model request waits for the limiter and then for the budget, if it must, and then for the model. */
const requesting = {
  initial: 'model',
  states: { model: {}, limiter: unsent, budget: unsent },
} as const;
const waits = { 'wait.model': '.model', 'wait.limiter': '.limiter', 'wait.budget': '.budget' } as const;

export const engineMachine = machine.createMachine({
  id: 'engine',
  context: FRESH,
  initial: 'idle',
  states: {
    idle: {
      entry: set(FRESH),
      on: {
        run: { target: 'reasoning.opening', actions: set<'run'>(({ event }) => ({ work: event.work })) },
        stop: 'stopped',
      },
    },
    reasoning: {
      initial: 'judging',
      states: {
        opening: {
          entry: runs('open'),
          on: {
            opened: [
              goes<'opened'>('tool calls are unanswered', ({ event }) => event.roundIsOpen, '#engine.acting'),
              goes<'opened'>('it stopped after a reply or a round', ({ event }) => event.unjudged, 'judging'),
              { target: 'checking' },
            ],
          },
        },
        judging: {
          entry: runs('judge'),
          on: {
            judged: [
              interrupted,
              ends<'judged'>(
                'a handoff: the task goes on with that agent',
                ({ event }) => event.handedOff && (event.steered || !event.ending) && HANDED_OFF,
              ),
              goes<'judged'>('a steering message came during the last reply', ({ event }) => event.steered, 'checking'),
              ends<'judged'>('the answer is accepted, or a policy gives up', ({ event }) => event.ending),
              { description: 'there is more to do', target: 'checking' },
            ],
          },
        },
        checking: {
          always: [
            interrupted,
            ends('maxRounds is reached', ({ context: { work } }) => {
              const { maxRounds } = work.plan;
              const reason = `The limit of ${maxRounds} model calls was reached.`;
              return maxRounds > 0 && work.rounds >= maxRounds && { status: 'max_rounds', reason };
            }),
            ends('the runtime is draining', ({ context }) => context.work.draining && SUSPENDED),
            { target: 'preparing' },
          ],
        },
        preparing: {
          entry: runs('prepare'),
          on: {
            prepared: [
              ends<'prepared'>(
                'a stop callback says so',
                ({ event }) =>
                  event.stopAsked && { status: 'stop_condition', reason: 'A stop callback ended the call.' },
              ),
              ends<'prepared'>('tokenBudgetStop is passed', ({ context, event: { tokens } }) => {
                const { maxContextTokens = Infinity } = context.work.plan;
                if (tokens <= maxContextTokens) return false;
                const reason = `The context has reached about ${tokens} tokens, past the limit of ${maxContextTokens}.`;
                return { status: 'context_limit', reason };
              }),
              goes<'prepared'>(
                'too large, and mostly the newest tool results',
                ({ context, event }) => event.cuttable && (context.overflow !== undefined || event.overfull),
                'cutting',
              ),
              refused(
                `over ${MAX_OVERFLOWS} overflows in a row`,
                ({ context }) => context.overflows > MAX_OVERFLOWS && tooLarge(context),
              ),
              goes<'prepared'>(
                'the last request overflowed, or the window is nearly full',
                ({ context, event }) => context.overflow !== undefined || event.crowded,
                'compacting',
              ),
              { target: 'asking' },
            ],
          },
        },
        asking: {
          entry: runs('ask'),
          ...requesting,
          on: {
            ...waits,
            replied: [
              {
                ...goes<'replied'>('it has tool calls', ({ event }) => event.hasCalls, '#engine.acting'),
                actions: set(({ context }) => ({ ...answered(context), overflows: 0 })),
              },
              { target: 'judging', actions: set(({ context }) => ({ ...answered(context), overflows: 0 })) },
            ],
          },
        },
        compacting: {
          entry: runs('compact'),
          ...requesting,
          on: {
            ...waits,
            summarised: {
              target: 'checking',
              actions: set(({ context }) => ({ ...answered(context), incomplete: 0, overflow: undefined })),
            },
            summary_incomplete: {
              description: 'it is asked for again, with more room',
              target: 'checking',
              actions: set(({ context }) => ({ ...answered(context), incomplete: context.incomplete + 1 })),
            },
            nothing_to_summarise: refused('context_limit', ({ context }) => tooLarge(context)),
          },
        },
        cutting: {
          entry: runs('cut'),
          // Results can be halved only so often, so an overflow that a cut has answered is not counted.
          on: {
            cut: {
              target: 'checking',
              actions: set(({ context: { overflow, overflows } }) => ({
                overflow: undefined,
                overflows: overflow === undefined ? overflows : overflows - 1,
              })),
            },
          },
        },
        backoff: { entry: [unsent.entry, runs('backOff')], on: { ...unsent.on, waited: 'checking' } },
      },
      on: {
        request_failed: [
          interrupted,
          ends<'request_failed'>(
            'stepMs is passed',
            ({ event: { error } }) =>
              error.code === 'step_timeout' && { status: 'step_timeout', reason: error.message },
          ),
          ends<'request_failed'>(
            'stream or onChunk has had text that cannot be taken back',
            (args) => isPastRecall(args) && args.event.error.code !== 'credit_exhausted' && failure(args.event.error),
          ),
          {
            ...goes<'request_failed'>(
              'an overflow',
              ({ event }) => event.error.code === 'context_overflow',
              '.checking',
            ),
            actions: [
              set<'request_failed'>(({ context, event }) => ({
                overflows: context.overflows + 1,
                overflow: event.error.message,
              })),
              ({ context, event }) => context.work.announceRedo(event),
            ],
          },
          {
            ...goes<'request_failed'>(
              'an outage, patience remains, and there is only one model',
              ({ context, event }) => event.outage && context.work.plan.models.length === 1,
              '.backoff',
            ),
            actions: 'retry',
          },
          {
            ...goes<'request_failed'>(
              'retryable, such as a cut stream, and tries remain',
              ({ context, event }) => event.retryable && hasTries(context),
              '.backoff',
            ),
            actions: [set(({ context }) => ({ failures: context.failures + 1 })), 'retry'],
          },
          {
            ...goes<'request_failed'>(
              'no tries, no credit or not found, and there is a fallback',
              (args) => args.event.replaceable && hasFallback(args.context) && !isPastRecall(args),
              '.checking',
            ),
            actions: 'fallBack',
          },
          {
            ...goes<'request_failed'>(
              'every model has failed, and one has an outage to wait out',
              (args) => args.event.replaceable && (args.context.mayReturn || args.event.outage) && !isPastRecall(args),
              '.backoff',
            ),
            actions: [
              set(({ context }) => ({
                model: 0,
                mayReturn: false,
                failures: 0,
                suspects: context.work.plan.models.length,
              })),
              'retry',
            ],
          },
          ends<'request_failed'>(
            'no credit: the task pauses',
            ({ event: { error } }) =>
              error.code === 'credit_exhausted' && {
                status: 'credit_exhausted',
                reason: error.message,
                waitsFor: 'credit',
              },
          ),
          {
            ...goes<'request_failed'>(
              "the server refuses images or PDFs that are not the prompt's",
              ({ event }) => event.canLeaveOut,
              '.checking',
            ),
            actions: ({ context }) => context.work.leaveOutAttachments(),
          },
          refused<'request_failed'>(
            'the server refuses the content',
            ({ event: { error } }) => refusesContent(error) && failure(error),
          ),
          ends<'request_failed'>('otherwise the call fails', ({ event }) => failure(event.error)),
        ],
        over_budget: ends<'over_budget'>('the task pauses', ({ event }) => event.ending),
        played_out: ends<'played_out'>('in a replay, the recording ends here', ({ event }) => event.ending),
        blocked: ends<'blocked'>('by a guardrail', ({ event }) => ({
          status: 'guardrail_blocked',
          reason: `A guardrail blocked the reply: ${event.label}`,
        })),
      },
    },
    acting: {
      entry: runs('act'),
      initial: 'tool',
      states: { tool: {}, approval: {} },
      on: {
        'wait.tool': '.tool',
        'wait.approval': '.approval',
        acted: [
          interrupted,
          ends<'acted'>(
            'a tool overran stepMs, or a child or an approval suspends the task',
            ({ event }) => event.ending,
          ),
          { description: 'each call has a result, which may be an error or a denial', target: 'reasoning.judging' },
        ],
      },
    },
    stopped: { type: 'final' },
  },
  on: { threw: [interrupted, ends<'threw'>('otherwise the call fails', ({ event }) => failure(event.error))] },
});
