// The conversation workload. Each post is a job, whose name tells the model what history it must have been sent.
import type { Conversation } from '../agents/types.js';

const SEPARATOR = '/post-';

/** The prompts of a conversation's first `count` posts. */
function postsOf(id: string, count: number): string[] {
  return Array.from({ length: count }, (_, index) => `${id}${SEPARATOR}${index}`);
}

export function postsBefore(prompt: string): string[] {
  const [id = '', index] = prompt.split(SEPARATOR);
  return postsOf(id, Number(index));
}

/** Runs `count` conversations at once. In each, a post waits for the result of the one before. */
export async function converse<Seen>(
  { prefix, count, posts }: { prefix: string; count: number; posts: number },
  post: (id: string, prompt: string) => Promise<Seen>,
): Promise<Seen[]> {
  const results: Seen[] = [];
  await Promise.all(
    Array.from({ length: count }, async (_, index) => {
      const id = `${prefix}${index}`;
      for (const prompt of postsOf(id, posts)) results.push(await post(id, prompt));
    }),
  );
  return results;
}

/** Posts to a Rookery conversation, and reads its events until that task ends, as a chat route would. */
export async function streamPost(chat: Conversation, prompt: string, onDelta: (text: string) => void) {
  const events = chat.events();
  await chat.post(prompt);
  for await (const event of events) {
    if (event.type === 'text_delta') onDelta(event.text);
    if (event.type === 'turn_complete') return event.result;
  }
  throw new Error(`The events of ${chat.id} ended before its task did.`);
}
