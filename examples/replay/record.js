// Stands for a day in production: 20 customers write in, and half of them want their money back.
import { createRuntime } from 'rookery';
import { chooseModel, closeModel } from '../model.js';
import { script } from './script.js';
import { support } from './support.js';

const runtime = await createRuntime({ agents: { support: { ...support, ...(await chooseModel(script)) } } });
for (let order = 1; order <= 20; order++) {
  const chat = runtime.conversation('support', `customer-${order}`);
  await chat.post(order % 2 === 0 ? `Please refund order ${order}.` : `Where is order ${order}?`, { taskId: 'first' });
  console.log(chat.id, (await chat.result()).text);
}
await runtime.close();
await closeModel();
