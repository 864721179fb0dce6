// Who is logged in. The cookie holds only an id, so a copy of it is dead after a logout.
import { createHash, randomBytes, randomUUID, timingSafeEqual } from 'node:crypto';
import cookieSession from 'cookie-session';
import express from 'express';

/** @typedef {{ user: string, jobs: Set<string>, ended: Promise<void>, end(): void }} Login */

/** @type {Map<string, Login>} The live logins, by id. */
const logins = new Map();

/** @type {(name: string) => string} Adds a login, and returns its id. */
function logIn(user) {
  const id = randomUUID();
  let end = () => {};
  /** @type {Promise<void>} */
  const ended = new Promise((resolve) => (end = resolve));
  ended.then(() => logins.delete(id));
  logins.set(id, { user, jobs: new Set(), ended, end });
  return id;
}

/** @type {(req: express.Request) => Login | undefined} The login that `req` had when it arrived. */
export const loginOf = (req) => req.res?.locals.login;

/** @param {Map<string, string>} passwords By name. A real app has a database of password hashes. */
export function loginRoutes(passwords) {
  /** @type {(name: string, password: string) => boolean} */
  function isPassword(name, password) {
    const digest = (/** @type {string} */ text) => createHash('sha256').update(text).digest();
    return timingSafeEqual(digest(password), digest(passwords.get(name) ?? '')) && passwords.has(name);
  }

  const router = express.Router();
  router.use(cookieSession({ secret: randomBytes(32).toString('hex'), sameSite: 'strict' }));
  router.use((req, res, next) => {
    res.locals.login = logins.get(req.session?.id);
    next();
  });
  router.post('/login', express.urlencoded(), (req, res) => {
    const [name, password] = [String(req.body?.name), String(req.body?.password)];
    if (!isPassword(name, password)) return res.redirect(303, '/login.html#wrong');
    if (loginOf(req)?.user !== name) {
      loginOf(req)?.end();
      req.session = { id: logIn(name) };
    }
    res.redirect(303, '/');
  });
  router.post('/logout', (req, res) => {
    loginOf(req)?.end();
    req.session = null;
    res.redirect(303, '/login.html');
  });
  router.get('/me', (req, res) => res.set('cache-control', 'no-store').json({ user: loginOf(req)?.user }));
  return router;
}
