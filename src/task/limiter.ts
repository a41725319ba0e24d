import type { Setback } from '../models/errors.js';
import { Outage, type Tries } from './outage.js';

export interface RateLimits {
  maxConcurrentRequests?: number;
  requestsPerMinute?: number;
  tokensPerMinute?: number;
}

/** One request's place in the queue, and then among the requests in flight. */
export interface Slot {
  granted: Promise<void>;
  isGranted(): boolean;
  /** The cap on concurrency under which it was granted. */
  readonly cap: object | undefined;
  /** Gives the place up, granted or not. `tokens` corrects the estimate. */
  release(tokens?: number): void;
}

/** Indexes into `Limiter.shared`: whether requests must ask the limiter, and how many the server has begun to answer. */
export const WARY = 0;
export const ANSWERS = 1;

interface Entry {
  /** Unset if the request is to be sent even while the server is down, as a probe is. */
  tries?: Tries;
  tokens: number;
  grant(): void;
  startedAt?: number;
  cap?: object;
}

const MINUTE_MS = 60_000;
/**
 * After a pause, queued requests are spread over the pause's length: at most `STAGGER_MS`, and at most `MAX_GAP_MS`
 * apart.
 */
const STAGGER_MS = 2_000;
const MAX_GAP_MS = 50;
/**
 * An overloaded server's concurrency cap rises by one after this many times `size` requests end. A cap that was not
 * reached is removed.
 */
const ROUNDS_PER_RISE = 4;
/** Probes of a server that is down are a quarter of the outage's age apart, within these bounds. */
const MIN_PROBE_MS = 100;
const MAX_PROBE_MS = 5_000;

/** Admits one provider's requests from every thread, in order of arrival. */
export class Limiter {
  /** Hosts use this in place of messages, so a healthy server without limits costs them none. */
  readonly shared = new Int32Array(new SharedArrayBuffer(8));
  readonly #outage = new Outage(() => Atomics.load(this.shared, ANSWERS));
  readonly #queue = new Set<Entry>();
  /** Requests that are waiting for an outage to end. They take turns to probe the server. */
  readonly #parked = new Set<Entry>();
  #probeTimer: NodeJS.Timeout | undefined;
  readonly #hasLimits: boolean;
  /** The requests of the last minute, oldest first. */
  readonly #window = new Set<Entry>();
  #windowTokens = 0;
  #active = 0;
  #notBefore = 0;
  /** The time over which to spread the queued requests, once the pause ends and their number is known. */
  #spreadMs = 0;
  #stagger = { left: 0, gapMs: 0 };
  /** How many requests a server that has been crowded gets at once, and how many have ended since that was set. */
  #cap: { size: number; ended: number; reached?: boolean } | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly limits: RateLimits) {
    this.#hasLimits = Object.values(limits).some(Boolean);
    this.#publish();
  }

  /** With `tries`, the request also waits while the server is down, for as long as it has patience. */
  acquire(tokens: number, tries?: Tries): Slot {
    const entry = { tokens, tries } as Entry;
    const granted = new Promise<void>((resolve) => {
      entry.grant = resolve;
    });
    this.#queue.add(entry);
    this.#admit();
    return {
      granted,
      isGranted: () => !this.#queue.has(entry) && !this.#parked.has(entry),
      get cap() {
        return entry.cap;
      },
      release: (used) => this.#release(entry, used),
    };
  }

  answered(): void {
    Atomics.add(this.shared, ANSWERS, 1);
  }

  /** Whether the failure is an outage that the request is to wait out. */
  failed({ symptom, throttle }: Setback, tries: Tries, slot: Slot | undefined): boolean {
    if (throttle === 'crowded') this.#crowded(slot);
    else if (throttle !== undefined) this.pause(throttle);
    const excused = this.#outage.excuses(tries, symptom);
    this.#publish();
    return excused;
  }

  get isPaused(): boolean {
    return this.#notBefore > performance.now() + MAX_GAP_MS;
  }

  /** The provider has answered 429. */
  pause(ms: number): void {
    this.#notBefore = Math.max(this.#notBefore, performance.now() + ms);
    this.#spreadMs = Math.min(Math.max(this.#spreadMs, ms), STAGGER_MS);
  }

  /** The server had no room for this request beside the others. Those that fail together halve the cap only once. */
  #crowded(slot: Slot | undefined): void {
    if (slot?.cap === this.#cap) this.#cap = { size: Math.max(1, Math.floor(this.#active / 2)), ended: 0 };
  }

  #release(entry: Entry, used: number | undefined): void {
    if (this.#queue.delete(entry) || this.#parked.delete(entry)) entry.grant();
    else this.#active--;
    const cap = this.#cap;
    if (cap && entry.cap === cap && ++cap.ended >= cap.size * ROUNDS_PER_RISE)
      this.#cap = cap.reached ? Object.assign(cap, { size: cap.size + 1, ended: 0, reached: false }) : undefined;
    if (used !== undefined && this.#window.has(entry)) {
      this.#windowTokens += used - entry.tokens;
      entry.tokens = used;
    }
    this.#admit();
  }

  #publish(): void {
    const isPaused = this.#queue.size > 0 || this.#notBefore > performance.now();
    const isWary = this.#hasLimits || isPaused || this.#cap !== undefined || this.#outage.ageMs !== undefined;
    Atomics.store(this.shared, WARY, Number(isWary));
  }

  #admit(): void {
    const downMs = this.#outage.ageMs;
    if (downMs === undefined && this.#parked.size > 0) {
      this.#spreadMs = STAGGER_MS;
      for (const entry of this.#parked) this.#unpark(entry);
    }
    this.#startDue(downMs !== undefined);
    if (this.#parked.size === 0) {
      clearTimeout(this.#probeTimer);
      this.#probeTimer = undefined;
    } else {
      const gapMs = Math.min(Math.max((downMs ?? 0) / 4, MIN_PROBE_MS), MAX_PROBE_MS);
      this.#probeTimer ??= setTimeout(() => this.#probe(), gapMs);
    }
    this.#publish();
  }

  /** Lets one request try the server for all, and releases those whose patience has run out. */
  #probe(): void {
    this.#probeTimer = undefined;
    const [first] = this.#parked;
    // During a pause, probes would only pile up and go together.
    if (first && this.#notBefore <= performance.now()) this.#unpark(first, true);
    for (const entry of this.#parked) if (!this.#isPatient(entry)) this.#unpark(entry);
    this.#admit();
  }

  #unpark(entry: Entry, asProbe = false): void {
    if (asProbe) entry.tries = undefined;
    this.#parked.delete(entry);
    this.#queue.add(entry);
  }

  #isPatient({ tries }: Entry): boolean {
    return tries !== undefined && this.#outage.hasPatience(tries);
  }

  #startDue(isDown: boolean): void {
    clearTimeout(this.#timer);
    for (const entry of this.#queue) {
      if (isDown && this.#isPatient(entry)) {
        this.#queue.delete(entry);
        this.#parked.add(entry);
        continue;
      }
      if (this.#cap && this.#active >= this.#cap.size) this.#cap.reached = true;
      if (this.#active >= Math.min(this.limits.maxConcurrentRequests ?? Infinity, this.#cap?.size ?? Infinity)) return;
      const now = performance.now();
      const waitMs = Math.max(this.#notBefore - now, this.#windowWait(entry, now));
      if (waitMs > 0) {
        this.#timer = setTimeout(() => this.#admit(), waitMs);
        return;
      }
      this.#start(entry, now);
    }
  }

  #start(entry: Entry, now: number): void {
    if (this.#spreadMs > 0) {
      // Only those who waited are spaced out. Counting newcomers too would hold a busy runtime to this pace for ever.
      this.#stagger = { left: this.#queue.size, gapMs: Math.min(MAX_GAP_MS, this.#spreadMs / this.#queue.size) };
      this.#spreadMs = 0;
    }
    // Timers are no finer than a millisecond, so a long queue goes in small groups.
    if (this.#stagger.left-- > 1) this.#notBefore = Math.max(this.#notBefore, now - 1) + this.#stagger.gapMs;
    this.#queue.delete(entry);
    this.#active++;
    entry.cap = this.#cap;
    if (this.limits.requestsPerMinute || this.limits.tokensPerMinute) {
      entry.startedAt = now;
      this.#window.add(entry);
      this.#windowTokens += entry.tokens;
    }
    entry.grant();
  }

  /** How long until the oldest request leaves the window, if this one does not fit. An empty window takes any size. */
  #windowWait(entry: Entry, now: number): number {
    const { requestsPerMinute = Number.POSITIVE_INFINITY, tokensPerMinute = Number.POSITIVE_INFINITY } = this.limits;
    for (const oldest of this.#window) {
      const leavesIn = (oldest.startedAt ?? 0) + MINUTE_MS - now;
      if (leavesIn > 0)
        return this.#window.size >= requestsPerMinute || this.#windowTokens + entry.tokens > tokensPerMinute
          ? leavesIn
          : 0;
      this.#window.delete(oldest);
      this.#windowTokens -= oldest.tokens;
    }
    return 0;
  }
}

/** One limiter for each provider. */
export class Limiters {
  readonly #byProvider = new Map<string, Limiter>();

  constructor(private readonly limits: RateLimits = {}) {}

  /** An adapter is a provider of its own. */
  for(model: { name: string; baseURL?: string; provider?: string } | undefined): Limiter {
    const provider = model?.baseURL?.replace(/(\/v1)?\/*(\?.*)?$/, '') ?? model?.provider ?? model?.name ?? '';
    const limiter = this.#byProvider.get(provider) ?? new Limiter(this.limits);
    this.#byProvider.set(provider, limiter);
    return limiter;
  }
}
