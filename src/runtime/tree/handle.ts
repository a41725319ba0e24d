import { checkBudget } from '../../core/budget.js';
import * as check from '../../core/check.js';
import type {
  CallOptions,
  ChildOptions,
  Engine,
  ResponseOptions,
  SingleTurnOptions,
  StopCondition,
  StreamOptions,
  TaskOptions,
  TextStream,
  TurnOptions,
} from '../../core/engine.js';
import { type EngineEvent, EVENT_TYPES } from '../../core/events.js';
import type { Message, UserMessage } from '../../core/messages.js';
import { CANCELLED, type Result } from '../../core/result.js';
import type { Infer, Schema } from '../../core/schema.js';
import { type Budget, sumUsage, type Usage } from '../../core/usage.js';
import { Channel } from '../../task/backlog.js';
import { requestFor } from '../call/requests.js';
import { checkRunOptions } from '../options/checks.js';
import { checkHistory, checkMessage } from '../options/history.js';
import { checkStopCondition } from '../options/stop-conditions.js';
import { copyOf, refuseIfWorking } from './isolation.js';
import { messagesIn } from './messages.js';
import type { EngineNode, Spawned } from './node.js';
import type { LiveCall } from './types.js';
import { storedRequest } from './unfinished.js';

type Listener = (event: EngineEvent) => unknown;

export function spawnedAs(node: EngineNode, given: Pick<Spawned, 'parent' | 'options' | 'settings'>): Spawned {
  const { parent, options, settings } = given;
  const spawned = { node, parent, parentsLatest: parent?.node.latest, options, settings } as Spawned;
  return Object.assign(spawned, { handle: new EngineHandle(spawned) });
}

/** What users hold. It checks what they pass, and keeps the rest private, so that printing an engine shows no key. */
class EngineHandle implements Engine {
  readonly id: string;
  readonly #node: EngineNode;
  readonly #spawned: Spawned;

  constructor(spawned: Spawned) {
    this.id = spawned.node.id;
    this.#node = spawned.node;
    this.#spawned = spawned;
  }

  get state() {
    return this.#node.state;
  }

  get threadId() {
    return this.#node.threadId;
  }

  get parent() {
    return this.#spawned.parent?.handle;
  }

  get children() {
    return [...this.#node.children].map((child) => child.latest.handle);
  }

  on(type: string, listener: (event: never) => unknown): this {
    if (type !== 'event' && !Object.hasOwn(EVENT_TYPES, type)) {
      check.refuse(
        `There is no event named ${type}. ${check.suggest(String(type), ['event', ...Object.keys(EVENT_TYPES)])}`,
      );
    }
    check.callback(listener, 'listener');
    this.#node.audience.on(type, listener as Listener);
    return this;
  }

  off(type: string, listener: (event: never) => unknown): this {
    this.#node.audience.off(type, listener as Listener);
    return this;
  }

  events() {
    return this.#node.audience.iterate();
  }

  async runSingleTurn(prompt: string, options: SingleTurnOptions = {}) {
    return this.#call('runSingleTurn', prompt, options, { singleTurn: true }).result;
  }

  async runResponse<S extends Schema>(prompt: string, options: ResponseOptions<S> = {}) {
    return this.#call('runResponse', prompt, options).result as Promise<Result<Infer<S>>>;
  }

  async runTask<S extends Schema>(prompt: string, options: TaskOptions<S> = {}) {
    return this.#call('runTask', prompt, options).result as Promise<Result<Infer<S>>>;
  }

  stream<S extends Schema>(prompt: string, options: StreamOptions<S> = {}): TextStream<Infer<S>> {
    const chunks = new Channel<string>();
    const call = this.#call('stream', prompt, options, { streamed: true, onChunk: (text) => chunks.push(text) });
    const result = call.result as Promise<Result<Infer<S>>>;
    result.then(
      () => chunks.close(),
      (error) => chunks.close(error),
    );
    const leave = () => {
      call.interrupt(CANCELLED);
      return call.ended;
    };
    return Object.assign(chunks.iterator(leave), { result });
  }

  async turn(history: readonly Message[], userMessage: string | Message, options: TurnOptions = {}) {
    checkHistory(history, 'history');
    const prompt = typeof userMessage === 'string' ? { role: 'user', content: userMessage } : userMessage;
    checkMessage(prompt, 'userMessage', ['user']);
    checkRunOptions.turn(options, 'options');
    return this.#node.services.startCall(
      this.#spawned,
      requestFor(prompt as UserMessage, { ...options, history: [...history] }),
    ).result;
  }

  async resume(options: Pick<CallOptions, 'signal'> = {}) {
    checkRunOptions.resume(options, 'options');
    const node = this.#node;
    // A call that is in progress may yet become the one to resume.
    await [...node.calls].at(-1)?.ended;
    node.refuseIfStopped();
    const request = node.unfinished.next ?? (await storedRequest(node.services.ledger, node.id));
    // The original stream is closed, so the resumed call may retry even after it has produced text.
    const onChunk = request.streamed ? undefined : request.onChunk;
    return node.services.startCall(this.#spawned, { ...request, onChunk, signal: options.signal }).result;
  }

  async spawnChild(options: ChildOptions = {}) {
    return (await this.#node.services.spawnChild(this.#spawned, options)).handle;
  }

  async send(text: string) {
    check.name(text, 'text');
    const node = this.#node;
    node.refuseIfStopped();
    const sent = node.write('send', { nodeId: node.id, text }).then(() => node.current?.tell('mail'));
    node.sending = sent.catch(() => {});
    await sent;
  }

  async cancel() {
    await this.#node.cancel();
  }

  stop() {
    return this.#node.stop('stop() was called');
  }

  async setBudget(budget: Budget) {
    checkBudget(budget, 'budget');
    const node = this.#node;
    await node.write('setBudget', { id: node.id, budget });
    node.latest.settings = { ...node.settings, budget };
  }

  addStopCondition(condition: StopCondition): this {
    checkStopCondition(condition, 'condition');
    const { settings } = this.#spawned;
    this.#spawned.settings = { ...settings, stopConditions: [...(settings.stopConditions ?? []), condition] };
    return this;
  }

  async diff() {
    return String(await copyOf(this.#spawned).diff());
  }

  async apply() {
    const copy = copyOf(this.#spawned);
    refuseIfWorking(this.#spawned, this.id);
    return copy.apply();
  }

  async messages(): Promise<Message[]> {
    return messagesIn(this.#node.services.ledger, this.#node);
  }

  async usage(): Promise<Usage> {
    return sumUsage([(await this.#node.services.ledger.call('node', { id: this.id }))?.spent]);
  }

  #call(
    method: keyof typeof checkRunOptions,
    prompt: string,
    options: object,
    implied?: Parameters<typeof requestFor>[1],
  ): LiveCall {
    check.string(prompt, 'prompt');
    checkRunOptions[method](options, 'options');
    return this.#node.services.startCall(this.#spawned, requestFor(prompt, { ...options, ...implied }));
  }
}
