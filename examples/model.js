import { startScriptedServer } from 'rookery/testing';

const { OPENAI_BASE_URL, OPENAI_API_KEY, ROOKERY_MODEL, OPENAI_MODEL, MODEL_PRICE } = process.env;
let scripted;

/** Engine options for the server that the environment names, or else for a scripted one. Says which on stderr. */
export async function chooseModel(script, { slots } = {}) {
  if (!OPENAI_BASE_URL && !OPENAI_API_KEY) {
    console.error('No model server is set, so a scripted one stands in, and costs nothing.');
    console.error('The engines, threads, tools and ledger are real. To use a real model too,');
    console.error('set OPENAI_API_KEY or OPENAI_BASE_URL, and ROOKERY_MODEL.');
    scripted = await startScriptedServer(script, { record: false, slots });
    return { model: scripted.model };
  }
  const name = ROOKERY_MODEL || OPENAI_MODEL || 'gpt-4o';
  const baseURL = OPENAI_BASE_URL || 'https://api.openai.com/v1';
  console.error(`Using ${name} at ${URL.canParse(baseURL) ? new URL(baseURL).host : 'OPENAI_BASE_URL'}.`);
  const model = { name, baseURL, apiKey: OPENAI_API_KEY };
  if (!MODEL_PRICE) return { model };

  // A dollar budget needs a price, and a local model has none in the table.
  const [inputPerM, outputPerM] = MODEL_PRICE.split(',').map(Number);
  return { model, pricingMap: { [name]: { inputPerM, outputPerM } } };
}

/** A scripted server keeps the process alive until it is closed. */
export async function closeModel() {
  await scripted?.close();
}
