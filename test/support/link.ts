// A TCP relay to PostgreSQL that can delay the server's answers, and counts what crosses it.
import { once } from 'node:events';
import { type AddressInfo, connect, createServer } from 'node:net';

/**
 * A statement is a `CommandComplete` message from the server, so `BEGIN`, `SET` and `COMMIT` count too. A round trip begins
 * when a client sends a request while it has no answer outstanding.
 */
export interface Traffic {
  statements: number;
  roundTrips: number;
}

/** Returns a function that takes a stream's chunks, and calls `onMessage` with the type of each whole message. */
function messageReader(onMessage: (type: string) => void) {
  let pending = Buffer.alloc(0);
  return (chunk: Buffer) => {
    pending = Buffer.concat([pending, chunk]);
    while (pending.length >= 5 && pending.length > pending.readInt32BE(1)) {
      onMessage(pending.toString('latin1', 0, 1));
      pending = pending.subarray(1 + pending.readInt32BE(1));
    }
  };
}

/** `delayMs` is added to each round trip. BullMQ's connections are counted as `queue`, and all others as `ledger`. */
export async function startLink(target: string, delayMs = 0) {
  const url = new URL(target);
  const [host, port] = [url.hostname, Number(url.port || 5432)];
  const totals = { ledger: { statements: 0, roundTrips: 0 }, queue: { statements: 0, roundTrips: 0 } };

  const server = createServer({ noDelay: true }, (client) => {
    const database = connect({ host, port, noDelay: true });
    const later = (act: () => void) => (delayMs > 0 ? setTimeout(act, delayMs) : act());
    client.on('error', () => {}).on('close', () => database.end());
    database.on('error', () => {}).on('close', () => later(() => client.end()));

    // The first message has no type, and names the application.
    client.once('data', (startup) => {
      const traffic = startup.includes('rookery-queue') ? totals.queue : totals.ledger;
      let outstanding = 1;
      const readRequests = messageReader((type) => {
        if ((type === 'Q' || type === 'S') && outstanding++ === 0) traffic.roundTrips++;
      });
      const readAnswers = messageReader((type) => {
        if (type === 'C') traffic.statements++;
        if (type === 'Z') outstanding--;
      });
      database.write(startup);
      client.on('data', (chunk) => {
        readRequests(chunk);
        database.write(chunk);
      });
      database.on('data', (chunk) =>
        later(() => {
          readAnswers(chunk);
          client.write(chunk);
        }),
      );
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  url.host = `127.0.0.1:${(server.address() as AddressInfo).port}`;
  url.searchParams.set('sslmode', 'disable');

  return {
    url: url.href,
    /** The traffic while `work` runs. */
    async count(work: () => Promise<unknown>): Promise<Record<keyof typeof totals, Traffic>> {
      for (const traffic of Object.values(totals)) Object.assign(traffic, { statements: 0, roundTrips: 0 });
      await work();
      return structuredClone(totals);
    },
    close: () => void server.close(),
  };
}
