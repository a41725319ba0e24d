// Whether a tool call comes through, and its result goes back.
import { isRecord } from '../../core/check.js';
import type { Message } from '../../core/messages.js';
import type { ToolSpec } from '../../core/model.js';
import { parseJson } from '../../core/text.js';
import { ModelError } from '../../models/errors.js';
import { stopKindOf } from '../../models/providers/stop-reasons.js';
import { failed, ok, type Verdict, warning } from './finding.js';
import { adviceFor, isAboutForm, OUTPUT_TOKENS, type Probe } from './probe.js';

const NOTE: ToolSpec = {
  name: 'note',
  description: 'Saves a note.',
  parameters: { type: 'object', properties: { text: { type: 'string' } }, required: ['text'] },
};

const PROMPT: Message = { role: 'user', content: 'Call the tool note once with the text "hello", then say "done".' };

const ENABLE_TOOLS =
  'Choose a model that supports tools. llama-server needs --jinja, and vLLM --enable-auto-tool-choice and --tool-call-parser.';

function refusal(what: string, error: ModelError): Verdict {
  return failed(`${what} failed: ${error.message}`, isAboutForm(error) ? ENABLE_TOOLS : adviceFor(error));
}

export async function checkTools(probe: Probe, streaming: boolean): Promise<Verdict> {
  const reply = await probe({ messages: [PROMPT], tools: [NOTE], streaming });
  if (reply instanceof ModelError) return refusal('A request with a tool', reply);
  if (stopKindOf(reply.stopReason) === 'length')
    return warning(
      `The server takes tools, but the reply was cut at this check's limit of ${OUTPUT_TOKENS} tokens, or at a lower one.`,
      'A model that reasons at length may still call tools: try a small task with rookery run.',
    );
  if (reply.toolCalls.length === 0)
    return warning('The server takes tools, but the model did not call the one that it was asked to.', ENABLE_TOOLS);

  const toolCalls = reply.toolCalls.map((call, index) => ({ ...call, id: call.id || `call_${index}` }));
  const isRight = toolCalls.every((call) => {
    const args = parseJson(call.arguments);
    return call.name === NOTE.name && isRecord(args) && typeof args.text === 'string';
  });
  if (!isRight)
    return warning(
      'The model made a call with the wrong name or arguments.',
      'Choose a model that is better at tools.',
    );

  const { text: content, reasoning, providerData } = reply;
  const messages: Message[] = [
    PROMPT,
    { role: 'assistant', content, toolCalls, reasoning: reasoning || undefined, providerData },
    ...toolCalls.map(({ id, name }): Message => ({ role: 'tool', callId: id, name, content: 'Saved.' })),
  ];
  const last = await probe({ messages, tools: [NOTE], streaming, followsReply: true });
  if (last instanceof ModelError) return refusal("The model called a tool, but sending the tool's result", last);
  return ok('The model called a tool, and the server took its result.');
}
