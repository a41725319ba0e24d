// One reply as it comes: its text on stdout, and on stderr what its tools and sub-agents do.
import type { EngineEvent } from '../../core/events.js';
import { Progress } from '../progress/progress.js';
import type { View } from '../run/watcher.js';
import type { Screen } from '../terminal/screen.js';
import { safe } from '../terminal/text.js';

/** Half of a line break or of a character, which cannot be made safe until the rest has come. */
const UNFINISHED_END = /[\r\ud800-\udbff]$/;

export class ReplyView implements View {
  readonly #progress: Progress;
  #held = '';
  /** Some of the text of the model's present reply has been shown. */
  #isSpeaking = false;

  constructor(private readonly screen: Screen) {
    this.#progress = new Progress(screen, []);
  }

  hear(event: EngineEvent): void {
    const isLead = event.parentId === null;
    if (isLead && event.type === 'task_started') return;
    if (isLead) this.#follow(event);
    this.#progress.hear(event);
  }

  finish(): void {
    this.#endText();
    this.screen.show(undefined);
  }

  #follow(event: EngineEvent): void {
    const { screen } = this;
    if (event.type === 'text_delta') {
      const text = this.#held + event.text;
      this.#held = UNFINISHED_END.exec(text)?.[0] ?? '';
      this.#isSpeaking = true;
      screen.speak(safe(text.slice(0, text.length - this.#held.length)));
    } else if (event.type === 'text_reset' && this.#isSpeaking) {
      this.#endText();
      screen.print(screen.paint('dim', '(That text was cut short, and is no part of the conversation.)'));
    } else if (event.type === 'tool_start' || (event.type === 'usage' && !event.error)) this.#endText();
  }

  #endText(): void {
    this.screen.speak(safe(this.#held));
    this.screen.endLine();
    this.#held = '';
    this.#isSpeaking = false;
  }
}
