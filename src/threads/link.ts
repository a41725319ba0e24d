import type { MessagePort } from 'node:worker_threads';
import { type Endpoint, expose, releaseProxy, transfer, wrap } from 'comlink';
import { describeError, type ErrorInfo, messageOf, RookeryError, reviveError } from '../core/errors.js';
import { isSliceOver } from '../core/pace.js';

type Methods<T> = { [K in keyof T]: (...args: never[]) => unknown };
type Answer = { value: unknown } | { error: ErrorInfo };
type Dispatch = (method: string, args: unknown[]) => Promise<Answer>;

/** Calls in both directions over one port, in order. Unlike bare comlink it keeps errors whole and leaves no call pending. */
export class Link<Remote extends Methods<Remote>> {
  /** Resolves after the last message from the other side has been handled. */
  readonly closed: Promise<void>;
  readonly #port: MessagePort;
  readonly #remote: Dispatch;
  readonly #pending = new Set<(error: Error) => void>();
  #open = true;
  #refused = 0;

  constructor(port: MessagePort, local: object = {}) {
    const dispatch: Dispatch = async (method, args) => {
      try {
        return { value: await Reflect.apply(Reflect.get(local, method), local, args) };
      } catch (error) {
        return { error: describeError(error) };
      }
    };
    this.#port = port;
    const endpoint = endpointOf(port, () => this.#refused++);
    expose(dispatch, endpoint);
    const remote = wrap<Dispatch>(endpoint);
    this.#remote = remote as Dispatch;
    this.closed = new Promise((resolve) => {
      port.once('close', () => {
        this.#open = false;
        // An answer that came just before the close is still a few promise hops from its caller.
        setImmediate(() => {
          for (const reject of this.#pending) reject(linkClosed());
          this.#pending.clear();
          // comlink holds the port until the proxy is collected, and the port holds the proxy, with every unanswered call.
          remote[releaseProxy]();
          resolve();
        });
      });
    });
  }

  /** Rejects with the code `link_closed` if the other side is gone, or goes before it answers. */
  call<K extends keyof Remote & string>(
    method: K,
    ...args: Parameters<Remote[K]>
  ): Promise<Awaited<ReturnType<Remote[K]>>> {
    return this.#send(method, args);
  }

  /**
   * A call whose one argument is a port to hand over. If the link is closed, the port is closed too, so its far end
   * does not wait.
   */
  hand<K extends keyof Remote & string>(method: K, port: MessagePort): Promise<Awaited<ReturnType<Remote[K]>>> {
    if (!this.#open) port.close();
    return this.#send(method, transfer([port], [port as never]));
  }

  /** A call whose answer does not matter, even if the other side is gone. False if its arguments cannot cross a port. */
  tell<K extends keyof Remote & string>(method: K, ...args: Parameters<Remote[K]>): boolean {
    const before = this.#refused;
    this.#send(method, args).catch(() => {});
    return this.#refused === before;
  }

  close(): void {
    this.#port.close();
  }

  #send<T>(method: string, args: unknown[]): Promise<T> {
    if (!this.#open) return Promise.reject(linkClosed());
    return new Promise((resolve, reject) => {
      this.#pending.add(reject);
      this.#remote(method, args).then(
        (answer) => {
          this.#pending.delete(reject);
          if ('error' in answer) reject(reviveError(answer.error));
          else resolve(answer.value as T);
        },
        (error) => {
          this.#pending.delete(reject);
          reject(error);
        },
      );
    });
  }
}

/** comlink could take the port itself, but Node would then load its whole fetch library to wrap each message in an event. */
function endpointOf(port: MessagePort, onRefusal: () => void): Endpoint {
  const listeners = new Set<(event: { data: unknown }) => void>();
  const listen = () => port.on('message', receive);
  function receive(data: unknown): void {
    for (const listener of listeners) listener({ data });
    if (!isSliceOver()) return;
    // Node would deliver all that is waiting at one go. With no listener, the port keeps the rest, in order.
    port.off('message', receive);
    setImmediate(listen);
  }
  listen();
  return {
    postMessage(message, transfers) {
      try {
        port.postMessage(message, transfers as never);
      } catch (cause) {
        onRefusal();
        throw new RookeryError('unsendable_value', `A value cannot be sent to another thread: ${messageOf(cause)}`, {
          cause,
        });
      }
    },
    addEventListener: (_, listener) => listeners.add(listener as never),
    removeEventListener: (_, listener) => listeners.delete(listener as never),
  };
}

function linkClosed(): Error {
  return new RookeryError('link_closed', 'The thread on the other side of the port has ended.');
}
