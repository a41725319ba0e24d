/** Each is read from PREFIX_API_KEY. PREFIX_BASE_URL and PREFIX_MODEL replace the defaults here. */
export const PROVIDERS = [
  { prefix: 'OPENAI', url: 'https://api.openai.com/v1', model: 'gpt-4.1-mini', apis: ['chat', 'responses'] },
  { prefix: 'ANTHROPIC', url: 'https://api.anthropic.com', model: 'claude-haiku-4-5', apis: ['anthropic'] },
  { prefix: 'GEMINI', url: 'https://generativelanguage.googleapis.com/v1beta/openai', model: 'gemini-2.5-flash' },
  { prefix: 'DEEPSEEK', url: 'https://api.deepseek.com/v1', model: 'deepseek-chat' },
  { prefix: 'GROQ', url: 'https://api.groq.com/openai/v1', model: 'openai/gpt-oss-20b' },
  { prefix: 'MISTRAL', url: 'https://api.mistral.ai/v1', model: 'mistral-small-latest' },
  { prefix: 'OPENROUTER', url: 'https://openrouter.ai/api/v1', model: 'openai/gpt-4.1-mini' },
  { prefix: 'XAI', url: 'https://api.x.ai/v1', model: 'grok-3-mini' },
];

/** One for each API of each provider whose key is set. */
export function configuredModels() {
  return PROVIDERS.flatMap(({ prefix, url, model, apis = ['chat'] }) => {
    const setting = (name: string) => process.env[`${prefix}_${name}`]?.trim();
    const apiKey = setting('API_KEY');
    if (!apiKey) return [];
    const shared = { name: setting('MODEL') || model, baseURL: setting('BASE_URL') || url, apiKey };
    return apis.map((api) => ({ provider: prefix, model: { ...shared, api } }));
  });
}
