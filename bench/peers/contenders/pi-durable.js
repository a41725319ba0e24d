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
  return {
    async run(job, onDelta) {
      const conversation = await harness.createConversation(options, context);
      // It has no deltas. A watcher sees what is committed, so each reply is taken as it appears.
      const watch = await conversation.watch(context);
      const replies = new Map();
      let onReply = () => {};
      watch.start(async ({ value }) => {
        for (const entry of value?.entries ?? []) {
          if (entry.kind !== 'pi.assistant' || replies.has(entry.id)) continue;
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
    },
    close: () => harness.close(context),
  };
}
