import { BACKGROUND_CONTEXT as context } from '@earendil-works/chord/context';
import { createRegistry, defineExtension, defineTool, Harness } from '@earendil-works/pi-durable';
import { openNodeSqliteStorage } from '@earendil-works/pi-durable/storage/sqlite/node';
import { TOOL, work } from '../kit.js';
import { modelsFor, PROVIDER, textOf } from './pi-models.js';

export async function open({ model, database }) {
  const execute = async (args) => ({ output: [{ type: 'text', text: work(args) }] });
  const registry = createRegistry();
  registry.install(defineExtension({ name: TOOL.name, tools: [defineTool({ ...TOOL, execute })] }));
  const harness = await Harness.open(
    await openNodeSqliteStorage(database),
    { models: modelsFor(model), registry },
    context,
  );
  const options = { ownership: { kind: 'ownerless' }, agent: { model: { provider: PROVIDER, modelId: model.name } } };

  async function answer(conversation, job, onDelta) {
    // It has no deltas. A watcher sees what is committed, so each reply is taken as it appears.
    const watch = await conversation.watch(context);
    const earlier = new Set(watch.value.entries.map((entry) => entry.id));
    const replies = new Map();
    let onReply = () => {};
    watch.start(async ({ value }) => {
      for (const entry of value?.entries ?? []) {
        if (entry.kind !== 'pi.assistant' || earlier.has(entry.id) || replies.has(entry.id)) continue;
        replies.set(entry.id, textOf(entry.model[0]));
        onDelta(replies.get(entry.id));
        onReply();
      }
    });
    const submission = await conversation.submit({ type: 'input', content: job }, context);
    const settled = await submission.wait(context);
    if (settled.status !== 'done') throw new Error(`${job} ended ${JSON.stringify(settled)}`);
    while (!replies.has(settled.answer)) {
      await new Promise((resolve) => {
        onReply = resolve;
      });
    }
    await watch.stop();
    return replies.get(settled.answer);
  }

  // It chooses a conversation's id itself, and a product would hand that id to its client.
  const ids = new Map();
  return {
    run: async (job, onDelta) => answer(await harness.createConversation(options, context), job, onDelta),
    async post(id, job, onDelta) {
      const conversation = ids.has(id)
        ? await harness.conversation(ids.get(id), context)
        : await harness.createConversation(options, context);
      ids.set(id, conversation.id);
      return answer(conversation, job, onDelta);
    },
    close: () => harness.close(context),
  };
}
