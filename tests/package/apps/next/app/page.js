import { smollm2_135m } from 'inbrowser/local';
import { Report } from './report.js';

export default function Page() {
  return (
    <main>
      <h1>{smollm2_135m.model.modelId}</h1>
      <Report />
    </main>
  );
}
