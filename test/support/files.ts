export const PNG = Buffer.from('89504e470d0a1a0a00', 'hex');

export const PNG_URL = `data:image/png;base64,${PNG.toString('base64')}`;

/** As much of a PDF as Rookery looks at. */
export function pdfOf(pages, padding = '') {
  return Buffer.from(`%PDF-1.4\n<< /Type /Pages >>\n${'<< /Type /Page >>\n'.repeat(pages)}${padding}%%EOF\n`);
}

export const PDF = pdfOf(1);
