// What a seed has the storm's customers ask for. A token such as `c7-1-0` names one post, one task or one tool call,
// and begins with the token of what it is part of.

const CONVERSATIONS = 50;
const ACCOUNTS = 5;
const BELOW = ['manager', 'clerk'];

export const conversationOf = (token) => token.split('-')[0];
export const postOf = (token) => token.split('-', 2).join('-');
export const depthOf = (token) => token.split('-').length - 2;

export function planFrom({ below, chance, pick }) {
  /** By a task's token, the calls of each of its replies but the last. */
  const tasks = new Map();
  /** By token. */
  const calls = new Map();

  /** With `deepest`, the task is passed down to a grandchild, which calls that tool. */
  function addTask(token, deepest?) {
    const agent = BELOW[depthOf(token)];
    let count = 0;
    const addCall = (name, inherited?) => {
      const own = `${token}-${count++}`;
      const args = name === 'delegate' ? { agent, task: own } : { token: own };
      calls.set(own, { name, isDenied: name === 'pay' && chance(0.25) });
      if (name === 'delegate') addTask(own, inherited);
      return { name, args, id: own };
    };
    const anyCall = () =>
      addCall(agent && chance(0.08) ? 'delegate' : pick('read', 'push', 'push', 'pay', 'pay', 'ask', 'hook', 'nap'));
    const rounds = Array.from({ length: deepest ? 1 : pick(0, 0, 1, 1, 1, 1, 2) }, () => [
      ...(deepest ? [addCall(agent ? 'delegate' : deepest, deepest)] : []),
      ...Array.from({ length: (deepest ? 0 : 1) + below(2) }, anyCall),
    ]);
    tasks.set(token, rounds);
  }

  const conversations = Array.from({ length: CONVERSATIONS }, (_, index) => {
    const posts = Array.from({ length: pick(1, 2, 2, 2, 3) }, (_, n) => `c${index}-${n}`);
    const deep = index % 8 === 0 && pick(...posts);
    for (const post of posts) addTask(post, post === deep ? ['pay', 'ask', 'nap'][index % 3] : undefined);
    return { id: `c${index}`, account: `tenant:${index % ACCOUNTS}`, posts };
  });
  const requests = [...tasks.values()].reduce((sum, rounds) => sum + rounds.length + 1, 0);
  return { conversations, tasks, calls, requests, requestsPerAccount: requests / ACCOUNTS };
}

/**
 * Each fault strikes at the first `moment` of its kind once the model has had `after` requests: in the middle of a
 * reply's text, in an unsafe tool, or just as a wait or a task begins or ends.
 */
export function faultsFrom({ below, pick }, requests) {
  const faults = [
    { blow: 'kill', moment: 'reply' },
    { blow: 'kill', moment: 'tool' },
    { blow: 'kill', moment: 'event' },
    { blow: 'freeze', moment: 'reply', untilTakenOver: true },
    { blow: 'freeze', moment: 'tool', untilTakenOver: true },
    { blow: 'freeze', moment: 'event' },
    { blow: pick('kill', 'freeze'), moment: pick('reply', 'tool', 'event') },
  ];
  return faults.map((fault) => ({ ...fault, after: 5 + below(requests * 0.6) }));
}
