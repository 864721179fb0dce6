'use client';
import { useEffect, useState } from 'react';
import { ask } from '../ask.js';

export function Report() {
  const [report, setReport] = useState('');
  useEffect(() => void ask(location.hash.slice(1)).then(setReport), []);
  return <output>{report}</output>;
}
