// Draws an engine's events. Whatever the model or the user wrote goes in as text, never as HTML.
const [log, form, input, button] = ['main', 'form', 'input', 'button'].map((tag) => document.querySelector(tag));
const TAGS = { paragraph: 'p', code: 'pre', list_item: 'div', quote: 'blockquote', rule: 'hr' };

const steps = new Map();
let reply;
// Blocks never overlap, so only the latest can grow.
let block;

function add(parent, tag, textContent = '', className = '') {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent, className }));
}

function drawBlock() {
  const { kind, depth, number, align, text } = block;
  const element = document.createElement(TAGS[kind] ?? kind);
  element.style.marginLeft = `${depth * 1.5}rem`;
  if (kind === 'table') {
    for (const [index, line] of text.split('\n').entries()) {
      const row = add(element, 'tr');
      for (const [column, cell] of line.split('\t').entries()) {
        add(row, index === 0 ? 'th' : 'td', cell).style.textAlign = align[column] ?? 'left';
      }
    }
  } else if (kind === 'list_item') element.textContent = `${number === undefined ? '•' : `${number}.`} ${text}`;
  else element.textContent = text;
  block.element.replaceWith(element);
  block.element = element;
}

const handlers = {
  task_progressed() {
    const article = add(log, 'article');
    const blocks = add(article, 'div');
    const details = add(article, 'details');
    add(details, 'summary', 'Text');
    reply = { blocks, text: add(details, 'pre') };
  },
  text_delta: ({ text }) => reply.text.append(text),
  text_reset() {
    reply?.text.replaceChildren();
    reply?.blocks.replaceChildren();
  },
  block_start(event) {
    block = { ...event, text: '', element: add(reply.blocks, 'div') };
    drawBlock();
  },
  block_delta({ text }) {
    block.text += text;
    drawBlock();
  },
  block_end({ kind = block.kind }) {
    block.kind = kind;
    drawBlock();
  },
  thinking_step: ({ callId, label }) => steps.set(callId, add(log, 'p', `${label} … `, 'step')),
  thinking_done({ callId, ok, durationMs, reason }) {
    add(steps.get(callId), 'span', `${ok ? '✓' : `✗ ${reason}`} ${Math.round(durationMs)} ms`, ok ? '' : 'failed');
    steps.delete(callId);
  },
  turn_complete({ result }) {
    if (result.status !== 'completed') add(log, 'p', result.reason ?? result.status, 'failed');
    button.disabled = false;
  },
};

const socket = new WebSocket(`ws://${location.host}`);
socket.onopen = () => {
  button.disabled = false;
};
socket.onclose = () => {
  button.disabled = true;
  add(log, 'p', 'The connection has closed. Reload to start again.', 'failed');
};
socket.onmessage = ({ data }) => {
  const event = JSON.parse(data);
  handlers[event.type]?.(event);
  scrollTo(0, document.body.scrollHeight);
};
form.onsubmit = (event) => {
  event.preventDefault();
  add(log, 'p', input.value, 'prompt');
  socket.send(input.value);
  form.reset();
  button.disabled = true;
};
