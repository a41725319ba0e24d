// The type of `context` is stated once for an agent.
import {
  createRuntime,
  type Engine,
  type EngineOptions,
  type Runtime,
  type Tool,
  type ToolContext,
  ToolRegistry,
  tool,
  type WorkerConfig,
  workspaceTools,
} from 'rookery';
import { createHandler } from 'rookery/server';
import { z } from 'zod';
import { typeOf } from './exactly.js';

interface User {
  id: string;
  plan: 'free' | 'pro';
}
interface Staff {
  desk: number;
}

declare const runtime: Runtime;
declare const user: User;
declare const staff: Staff;

const about = { name: 'name', description: '' };
const parameters = z.object({ order: z.number() });
const clock = tool({ ...about, execute: (_args, { context }) => typeOf(context).is<unknown>(true) });

// Every function of the agent gets it.
const support: EngineOptions<User> = {
  systemPrompt: ({ context }) => `${typeOf(context).is<User>(true)}`,
  gate: ({ context }) => (typeOf(context).is<User>(true) ? 'allow' : 'ask'),
  code: { workspace: async ({ context }) => `${typeOf(context).is<User>(true)}` },
  tools: [
    clock,
    ...(await runtime.mcp({ command: 'server' })),
    ...workspaceTools('.'),
    ...workspaceTools<User>(({ context }) => `${typeOf(context).is<User>(true)}`),
    tool({
      ...about,
      parameters,
      needsApproval: ({ order }, { context }) => typeOf(order).is<number>(true) && typeOf(context).is<User>(true),
      async execute({ order }, { context, spawnChild }) {
        typeOf(order).is<number>(true);
        typeOf(context).is<User>(true);
        typeOf(await spawnChild({ systemPrompt: (task) => task.context.plan })).is<Engine<User>>(true);
      },
    }),
  ],
  subAgents: {
    research: {
      description: '',
      subAgents: { read: { description: '', tools: workspaceTools(({ context }) => context.id) } },
      tools: ({ context }) => [
        tool({ ...about, name: context.id, execute: (_args, call) => typeOf(call.context).is<User>(true) }),
      ],
    },
  },
  handoffs: {
    billing: {
      description: '',
      systemPrompt: ({ context }) => `${typeOf(context).is<User>(true)}`,
      tools: {
        plain: {
          description: '',
          execute: (args, { context }) => typeOf(args).is<unknown>(true) && typeOf(context).is<User>(true),
        },
        made: tool({ ...about, execute: (_args, { context }) => typeOf(context).is<User>(true) }),
      },
    },
  },
};

// Run methods check it.
const engine = await runtime.spawn(support);
typeOf(engine).is<Engine<User>>(true);
engine satisfies Engine;
await engine.runTask('');
const routed = await engine.runTask('', { context: user, output: parameters });
if (routed.status === 'completed') typeOf(routed.output.order).is<number>(true);
// @ts-expect-error another agent's context
await engine.runTask('', { context: staff });
// @ts-expect-error a field is missing
await engine.runResponse('', { context: { id: 'ann' } });
// @ts-expect-error there is no such plan
await engine.runSingleTurn('', { context: { id: 'ann', plan: 'gold' } });
// @ts-expect-error another agent's context
engine.stream('', { context: staff });
// @ts-expect-error another agent's context
await engine.turn([], '', { context: staff });
// @ts-expect-error a child has its parent's type
await (await engine.spawnChild()).runTask('', { context: staff });

await runtime.map(['a'], support, { context: user });
// @ts-expect-error another agent's context
await runtime.map(['a'], support, { context: staff });
// @ts-expect-error another agent's context
runtime.iter(['a'], support, { context: staff });

// It may be stated on `spawn`, or on a tool.
await runtime.spawn<Staff>({
  tools: [tool({ ...about, execute: (_args, { context }) => typeOf(context).is<Staff>(true) })],
});
const orders = tool({
  ...about,
  parameters,
  execute: ({ order }, { context }: ToolContext<User>) => context.id + order.toFixed(),
});
const inferred = await runtime.spawn({ tools: [clock, orders], systemPrompt: ({ context }) => context.plan });
typeOf(inferred).is<Engine<User>>(true);

// An agent must have all that its tools need.
declare const byId: Tool<unknown, { id: string }>;
await runtime.spawn<User>({ tools: [byId, orders] });
await runtime.spawn<User>({ tools: new ToolRegistry<User>([clock]).register(orders) });
await runtime.spawn<User>({ tools: new ToolRegistry([clock]) });
// @ts-expect-error the tool is for another context
await runtime.spawn<Staff>({ tools: [orders] });
// @ts-expect-error the tool is for another context
await runtime.spawn<Staff>({ tools: { orders } });
// @ts-expect-error the tool needs a plan too
await runtime.spawn<{ id: string }>({ tools: [orders] });
// @ts-expect-error the tool needs a plan too
await runtime.spawn<{ id: string }>({ tools: { orders } });
// @ts-expect-error the sub-agent is for another context
await runtime.spawn<Staff>({ subAgents: { support: { ...support, description: '' } } });

// Named agents each have their own.
const office: EngineOptions<Staff> = { systemPrompt: ({ context }) => context.desk.toFixed() };
const serving = await createRuntime({
  agents: {
    support,
    office,
    loose: { systemPrompt: ({ context }) => `${typeOf(context).is<unknown>(true)}` },
    job: (_input, item) => typeOf(item.context).is<unknown>(true),
  },
});
createHandler(serving, { identify: () => ({ owner: 'ann', context: user }) });
async function open(): Promise<Runtime> {
  return createRuntime({ agents: { support, office } });
}
await open();
const chat = serving.conversation('support', 'id');
await chat.post('', { context: user });
await serving.conversation('office', 'id').post('', { context: staff });
await serving.conversation('loose', 'id').post('', { context: 1 });
await serving.conversation('served elsewhere', 'id').post('', { context: 1 });
// @ts-expect-error another agent's context
await chat.post('', { context: staff });
// @ts-expect-error another agent's context
await serving.conversation('office', 'id').post('', { context: user });
// @ts-expect-error another agent's context
await chat.schedule('daily', { cron: '', prompt: '', context: staff });
// @ts-expect-error a fork keeps the type
await (await chat.fork('id')).post('', { context: staff });

interface Contexts {
  support: User;
  office: Staff;
}
({ agents: { support, office } }) satisfies WorkerConfig<Contexts>;
await createRuntime<Contexts>({
  agents: {
    support: { tools: [tool({ ...about, execute: (_args, { context }) => typeOf(context).is<User>(true) })] },
    office: { systemPrompt: ({ context }) => `${typeOf(context).is<Staff>(true)}` },
  },
});
// @ts-expect-error a process that only posts is checked too
await (await createRuntime<Contexts>()).conversation('support', 'id').post('', { context: staff });

// With nothing stated it is unknown, and any value may be given.
const loose = await runtime.spawn({
  systemPrompt: ({ context }) => `${typeOf(context).is<unknown>(true)}`,
  tools: [clock, tool({ ...about, execute: (_args, { context }) => typeOf(context).is<unknown>(true) })],
});
typeOf(loose).is<Engine<unknown>>(true);
await loose.runTask('', { context: staff });
await runtime.conversation('any', 'id').post('', { context: staff });
await runtime.map(['a'], { systemPrompt: ({ context }) => `${typeOf(context).is<unknown>(true)}` }, { context: user });
