"""Patterns of the pages that a site serves in place of content: sign-in walls, challenges, loading screens
and error pages. They are matched against lowercase text, and only on pages with little prose."""

# ruff: noqa: RUF001

import re

from crawlmon.model.health import SuspectReason
from crawlmon.utils.pattern_set import PatternSet

_SIGN_IN = r"(?:sign|log)(?:ged|ed)?[ -]?(?:in|on)\b"

# Messages that address the visitor. The first reason that matches applies.
MESSAGE_PATTERNS = {
    SuspectReason.CHALLENGE: PatternSet(
        r"(?:you(?: are|'re| were)|i'm|i am|are you) (?:not )?(?:an? )?(?:real )?(?:human|robot|bot)\b",
        r"(?:checking|verifying) (?:your|if the site|the) (?:browser|connection)|just a moment",
        r"security (?:check|verification)|human verification|attention required|verification required",
        r"(?:unusual|suspicious|automated) (?:traffic|activity|requests|queries)|you have been blocked",
        r"(?:complete|solve) the (?:captcha|challenge|puzzle)|press (?:&|and) hold|ddos protection",
        r"\b(?:ray|incident) id\b|enable javascript and cookies|you are (?:now )?in (?:line|the queue)",
        r"kein roboter|ein mensch sind|sicherheits(?:über)?prüfung|pas un robot|êtes (?:un )?humain",
        r"(?:no eres|no soy|no es|não é|non sei|non essere) u[nm] rob[oô]",
        r"(?:eres|é|essere) (?:u[nm] )?(?:ser )?h?umano",
        r"(?:comprobando|verificando) (?:tu|su|o seu|seu) navegador",
        r"vérification de (?:votre navigateur|sécurité)|geen robot|nie jesteś robotem|inte är en robot",
        r"robot olmadığ|bukan robot|không phải (?:là )?(?:robot|người máy)|не робот|вы человек",
        r"проверка браузера|人机验证|人機驗證|安全验证|安全驗證|是真人|不是机器人|ロボットではあ",
        r"人間であること|로봇이 아|사람인지 확인|لست روبوت|أنك إنسان",
    ),
    SuspectReason.SIGN_IN: PatternSet(
        rf"(?:please|must|need to|have to)(?: be)? {_SIGN_IN}",
        r"(?:login|sign-in|authentication) (?:is )?required",
        rf"{_SIGN_IN}.{{0,30}} to (?:continue|view|access|see this|read|your account)|{_SIGN_IN} with \w",
        r"continue with (?:google|microsoft|apple|github|sso|email)|session (?:has )?(?:expired|timed out)",
        r"(?:members|subscribers) only",
        r"only (?:available|visible) (?:to|for) (?:members|subscribers|registered)|password[ -]protected",
        r"subscribe to (?:continue|read)|(?:do not|don't) have (?:permission|access) to",
        r"melden sie sich.{0,20} an\b|angemeldet sein|anmeldung erforderlich|bitte (?:einloggen|anmelden)",
        r"connectez-vous|vous connecter pour|veuillez vous (?:connecter|identifier)|être connecté",
        r"inici[ae] sesión para|(?:debes?|necesitas?) iniciar sesión|(?:faça|fazer) (?:o )?login para",
        r"accedi per|effettua(?:re)? (?:il login|l'accesso)|log in om|ingelogd zijn|zaloguj się,? aby",
        r"logga in för|giriş yap(?:ın|malı)|silakan (?:masuk|login)|vui lòng đăng nhập|войдите",
        r"авторизуйтесь|авторизоваться|увійдіть|请先?登录|請先?登入|登录后|ログインしてください",
        r"ログインが必要|로그인이 필요|로그인 후|يرجى تسجيل الدخول",
    ),
    SuspectReason.ERROR_PAGE: PatternSet(
        r"something(?:'s| has)? (?:went|gone) wrong",
        r"(?:an?|unexpected) (?:\w+ )?(?:error|exception) (?:has )?occurred",
        r"(?:application|server|database|internal|connect|connection|fatal|runtime) error|critical error",
        r"error (?:establishing|loading)|failed to (?:load|fetch)|try again (?:later|in a)",
        r"(?:page|app|site|tab) (?:has )?crashed|error while loading|find what you(?:'re| are| were) looking",
        r"(?:page|app|site) (?:did|could|can)(?: ?not|n't|'t) (?:be )?load",
        r"browser is(?: not|n't| no longer) supported|^\W*unsupported browser|update your browser",
        r"too many requests|page (?:\w+ ){0,5}(?:not|cannot|can't) (?:be )?found",
        r"(?:n't|not) find (?:the|this|that) page|page (?:\w+ ){0,5}(?:does not|doesn't|no longer) exists?",
        r"^\W*(?:not found|forbidden|unauthorized)\W*$",
        r"^\W*(?:(?:http )?error:? )?(?:40[0134]|429|50[0-4])\W*"
        r"(?:$|not found|forbidden|error|unauth|bad req)",
        r"bad gateway|gateway time-?out|(?:service|temporarily|currently) unavailable",
        r"rate limit(?:ed| exceeded)|access (?:is )?denied",
        r"(?:request|url) (?:was |has been )?(?:rejected|blocked)|not available in your",
        r"(?:under|down for|undergoing|scheduled|performing(?: some)?) maintenance",
        r"be back (?:soon|shortly)|seite (?:\w+ ){0,2}nicht gefunden|fehler (?:ist )?aufgetreten",
        r"schiefgelaufen|zugriff verweigert|wartungsarbeiten|page (?:introuvable|non trouvée)",
        r"une erreur (?:est survenue|s'est produite)|accès refusé|en maintenance",
        r"página n(?:o|ão) encontrada|algo (?:salió mal|deu errado)",
        r"(?:ocurrido|producido|ocorreu) u[nm] erro|acc?esso? (?:de)?negado",
        r"pagina (?:non trovata|niet gevonden)|verificato un errore|andato storto|iets mis ?gegaan",
        r"fout opgetreden|nie znaleziono strony|wystąpił błąd|coś poszło nie tak|gick fel|gik galt",
        r"gikk galt|sayfa bulunamadı|hata oluştu|terjadi kesalahan|tidak ditemukan|đã xảy ra lỗi",
        r"страница не найдена|произошла ошибка|пошло не так|доступ запрещ|页面不存在|頁面不存在|页面未找到",
        r"找不到[页頁網]|出错了|系统繁忙|稍[后後][再重][试試]|ページが見つかりません|エラーが発生",
        r"メンテナンス中|再度お試し|찾을 수 없습니다|오류가 발생|حدث خطأ|الصفحة غير موجودة",
    ),
    SuspectReason.LOADING: PatternSet(
        r"^\W*(?:loading|redirecting|initializing)(?: [\w ]{0,25})?(?:\.\.\.|…)|^\W*loading\W*$",
        r"please wait|one moment|(?:enable|turn on|activate|requires?|without) javascript",
        r"javascript (?:is |must be )?(?:required|disabled|enabled)",
        r"javascript.{0,30}(?:aktivier|activ|habilit|abilit|inschakel|включ|有効)",
        r"(?:aktivier|activ|habilit|abilit|włącz|включ|启用|啟用).{0,20}javascript|^\W*\{\{.*\}\}\W*$",
        r"(?:wird|werden) geladen|bitte warten|chargement(?: en cours|\W*$)|veuillez patienter",
        r"\bcargando\b|\bcarregando\b|por favor,? (?:espere|aguarde)|caricamento(?: in corso|\W*$)",
        r"even geduld|^\W*(?:laden|lädt|laddar|ładowanie)\W*$|yükleniyor|\bmemuat\b|đang tải|загрузка\W*$",
        r"подождите|завантаження\W*$|加载中|正在加载|載入中|请稍[候等]|読み込み中|お待ちください|로딩 ?중",
        r"불러오는 중|جاري? التحميل|กำลังโหลด",
    ),
}

# A notice that ends the free part of an article. It is matched against text without punctuation.
PAYWALL_NOTICE = PatternSet(
    r"(?:subscribe|sign up|sign in|log in|register|upgrade|account|member|trial)\b.{0,30} to "
    r"(?:(?:continue|keep) reading|(?:read|unlock) (?:the (?:full|rest|whole)|this (?:article|story|post)))",
    r"to (?:continue|keep) reading.{0,40}(?:subscri|sign (?:up|in)|log in|register)",
    r"(?:continue|keep) reading with a|reached your (?:\w+ ){0,3}(?:limit of free|article limit)",
    r"(?:this|rest of the) (?:post|article|story|content) is (?:\w+ ){0,2}(?:for|to) (?:\w+ ){0,2}"
    r"(?:subscribers|members)",
    r"weiterlesen mit|um (?:\w+ ){0,3}weiterzulesen|(?:exklusiv|nur) für abonnent|réservée? aux abonnés",
    r"abonnez vous pour lire|suscríb[ea](?:te|se) para (?:seguir|continuar|leer)",
    r"exclusiv[oa] para (?:suscriptores|assinantes)|assine para (?:continuar|ler)|riservato agli abbonati",
    r"abbonati per (?:continuare|leggere)|(?:alleen|exclusief) voor abonnees|только для подписчиков",
    r"会員限定|有料会員|付费阅读|付費閱讀|订阅后|訂閱後|유료 ?회원",
)

# A title or heading of which one part, between separators such as "|", is only the name of a sign-in form.
SIGN_IN_TITLE = re.compile(
    r"(?:^|[|·–—] | - )(?:(?:sign|log)[ -]?(?:in|on)(?: (?:to|with) .{1,40})?|anmeld(?:en|ung)|einloggen"
    r"|se connecter|iniciar sesi[oó]n|iniciar sessão|accedi|inloggen|logowanie|zaloguj się|logga in|logg inn"
    r"|log ind|kirjaudu(?: sisään)?|přihlášení|bejelentkezés|autentificare|giriş yap|đăng nhập|вход|войти"
    r"|вхід|登录|登入|ログイン|로그인|تسجيل الدخول|התחברות|เข้าสู่ระบบ)(?:$| [|·–—-] )"
)

# A line that is only the label of a password field.
PASSWORD_LABEL = re.compile(
    r"(?:your |enter (?:your )?)?(?:password|passwort|kennwort|mot de passe|contraseña|senha|palavra passe"
    r"|wachtwoord|hasło|heslo|lösenord|adgangskode|passord|salasana|jelszó|parola|şifre|kata sandi|mật khẩu"
    r"|пароль|密码|密碼|パスワード|비밀번호|كلمة المرور|סיסמה|รหัสผ่าน|पासवर्ड)"
)
PASSWORD_INPUT = re.compile(r"""<input\b[^<>]{0,500}\btype=["']?password""", re.IGNORECASE)

# Markup of interstitial challenges. CAPTCHA widgets and bot-detection scripts also occur on ordinary pages.
CHALLENGE_MARKUP = re.compile(
    r"_cf_chl_opt|cf-browser-verification|captcha-delivery\.com|[\"']px-captcha|anubis_challenge"
    r"|/errors/validateCaptcha|sec-if-cpt-container|AwsWafIntegration\.checkForceRefresh"
)

# A host name label or a whole path segment of a sign-in page.
SIGN_IN_URL = re.compile(
    r"(?:^|[/=])(?:wp-|user[-_]?|service)?(?:log[-_]?[io]n|sign[-_]?(?:in|up)|sso|saml2?|oauth2?|authorize|authwall"
    r"|auth|session/new|register|anmeld(?:en|ung)|connexion|iniciar-sesion|entrar|accedi|inloggen|logowanie)"
    r"(?:$|[/.?&;])"
)

# Words in a URL which show that the page is about the subject of a message.
URL_TOPIC_PATTERNS = {
    SuspectReason.SIGN_IN: re.compile(
        rf"{SIGN_IN_URL.pattern}|log[-_]?in|sign[-_]?(?:in|up)|passwor|authenticat|(?:my-?|/)account/?$"
    ),
    SuspectReason.PAYWALL: re.compile(r"paywall|subscri|/(?:plans|membership)/?$"),
    SuspectReason.CHALLENGE: re.compile(r"captcha|turnstile|\bbots?\b"),
    SuspectReason.ERROR_PAGE: re.compile(r"error|exception|troubleshoot|not-?found|\b(?:40\d|429|50\d)\b"),
    SuspectReason.LOADING: re.compile(r"loading|loader|spinner|skeleton|progress|noscript"),
}
