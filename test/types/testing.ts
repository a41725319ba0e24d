// A script and its server can be typed apart from the call that starts it.
import {
  type Script,
  type ScriptedReply,
  type ScriptedRequest,
  type ScriptedServer,
  type ScriptedServerOptions,
  startScriptedServer,
  type WireMessage,
} from 'rookery/testing';
import { typeOf } from './exactly.js';

const echo = ({ last }: ScriptedRequest): ScriptedReply => ({ text: `${typeOf(last).is<WireMessage>(true)}` });
const script: Script = echo;
const options: ScriptedServerOptions = { slots: 1 };
typeOf(await startScriptedServer(script, options)).is<ScriptedServer>(true);

// @ts-expect-error a reply has `text`, not `content`
await startScriptedServer([{ content: '' }]);
