export interface RateLimits {
  maxConcurrentRequests?: number;
  requestsPerMinute?: number;
  tokensPerMinute?: number;
}

/** A place in the queue, and then at the provider. */
export interface Slot {
  granted: Promise<void>;
  isGranted(): boolean;
  /** The cap on concurrency under which it was granted. */
  readonly cap: object | undefined;
  /** Gives the place up, granted or not. `tokens` corrects the estimate. */
  release(tokens?: number): void;
}

interface Entry {
  tokens: number;
  grant(): void;
  startedAt?: number;
  cap?: object;
}

const MINUTE_MS = 60_000;
/** The queue comes back over as long as it was paused, but no longer than this, and with no wider gaps than that. */
const STAGGER_MS = 2_000;
const MAX_GAP_MS = 50;
/** A crowded server is given one more request at once after this many rounds at its present cap. */
const ROUNDS_PER_RISE = 4;

/** Admits one provider's requests from every thread, in order of arrival. */
export class Limiter {
  readonly #queue = new Set<Entry>();
  /** The requests of the last minute, oldest first. */
  readonly #window = new Set<Entry>();
  #windowTokens = 0;
  #active = 0;
  #notBefore = 0;
  /** How long the queue is to take to come back, until the pause ends and its length is known. */
  #spreadMs = 0;
  #stagger = { left: 0, gapMs: 0 };
  /** How many requests a server that has been crowded gets at once, and how many have ended since that was set. */
  #cap: { size: number; ended: number } | undefined;
  #timer: NodeJS.Timeout | undefined;

  constructor(private readonly limits: RateLimits) {}

  acquire(tokens: number): Slot {
    const entry = { tokens } as Entry;
    const granted = new Promise<void>((resolve) => {
      entry.grant = resolve;
    });
    this.#queue.add(entry);
    this.#admit();
    return {
      granted,
      isGranted: () => !this.#queue.has(entry),
      get cap() {
        return entry.cap;
      },
      release: (used) => this.#release(entry, used),
    };
  }

  /** The provider has answered 429. */
  pause(ms: number): void {
    this.#notBefore = Math.max(this.#notBefore, performance.now() + ms);
    this.#spreadMs = Math.min(Math.max(this.#spreadMs, ms), STAGGER_MS);
  }

  /** The server had no room for this request beside the others. Those that fail together halve the cap only once. */
  crowded(slot: Slot | undefined): void {
    if (slot?.cap === this.#cap) this.#cap = { size: Math.max(1, Math.floor(this.#active / 2)), ended: 0 };
  }

  #release(entry: Entry, used: number | undefined): void {
    if (this.#queue.delete(entry)) entry.grant();
    else this.#active--;
    const cap = this.#cap;
    if (cap && entry.cap === cap && ++cap.ended >= cap.size * ROUNDS_PER_RISE)
      Object.assign(cap, { size: cap.size + 1, ended: 0 });
    if (used !== undefined && this.#window.has(entry)) {
      this.#windowTokens += used - entry.tokens;
      entry.tokens = used;
    }
    this.#admit();
  }

  #admit(): void {
    clearTimeout(this.#timer);
    for (const entry of this.#queue) {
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
  /** Shared with the hosts, and set once any limit applies or any server has pushed back. Until then they do not ask. */
  readonly limited = new Int32Array(new SharedArrayBuffer(4));
  readonly #byProvider = new Map<string, Limiter>();

  constructor(private readonly limits: RateLimits = {}) {
    if (Object.values(limits).some(Boolean)) Atomics.store(this.limited, 0, 1);
  }

  /** A model with no server, such as an adapter, is a provider of its own. */
  for(model: { name: string; baseURL?: string } | undefined): Limiter {
    const provider = model?.baseURL?.replace(/(\/v1)?\/*(\?.*)?$/, '') ?? model?.name ?? '';
    const limiter = this.#byProvider.get(provider) ?? new Limiter(this.limits);
    this.#byProvider.set(provider, limiter);
    return limiter;
  }

  /** A server has asked for a pause of so many milliseconds, or for fewer requests beside the one that has `slot`. */
  throttle(limiter: Limiter, how: number | 'crowded', slot: Slot | undefined): void {
    Atomics.store(this.limited, 0, 1);
    if (how === 'crowded') limiter.crowded(slot);
    else limiter.pause(how);
  }
}
