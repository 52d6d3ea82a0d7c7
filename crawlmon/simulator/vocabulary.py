"""Word lists and templates for generated pages. Each list is in descending order of frequency."""

NOUNS = {
    "docs": """request client token project server query index cache worker schema record stream session
    cluster policy table endpoint queue event field task response node user file key message value module
    plugin route header payload buffer channel snapshot replica pipeline release package template variable
    function handler database connection certificate environment workspace permission role secret volume
    container image registry gateway proxy domain region bucket object transaction cursor batch partition
    shard metric trace alert dashboard report filter trigger schedule timeout limit quota budget backup
    migration branch commit build artifact dependency compiler parser encoder socket thread process signal
    lock lease ledger manifest namespace selector adapter driver listener router scheduler resolver validator
    formatter profile account invoice subscription tenant identity credential scope audit checksum digest
    archive fragment segment window offset column constraint view procedure revision rollout canary probe
    sandbox runtime kernel interface protocol handshake heartbeat checkpoint journal topic consumer producer
    broker mirror catalog label annotation hook callback iterator decorator fixture assertion benchmark""",
    "shop": """teapot mug kettle bowl plate lamp chair blanket basket jar tray vase pan knife towel cushion
    shelf stool mirror candle rug apron bottle carafe pitcher platter saucer spoon ladle whisk grater
    colander skillet casserole griddle mortar board napkin runner coaster tumbler goblet decanter flask
    canister planter trowel lantern hammock bench desk cabinet drawer wardrobe hanger hook clock frame
    notebook pencil satchel backpack wallet umbrella scarf glove slipper jacket sweater quilt pillow sheet
    curtain hamper brush comb razor sponge bucket broom ladder handle lid glaze finish lining seam strap
    buckle zipper pocket hinge spout rim base cover parcel voucher warranty receipt sample bundle""",
    "blog": """garden city river kitchen journey market season library village street morning recipe habit
    story letter harbour mountain forest island bridge station museum workshop festival orchard meadow valley
    coast trail map camera bicycle train ferry tent notebook sketch portrait novel essay poem song concert
    rehearsal lesson teacher neighbour friend family harvest seed soil compost hedge pond bird fox weather
    storm winter summer autumn evening weekend holiday budget routine project experiment mistake question
    answer memory promise conversation interview archive photograph postcard bakery loaf soup spice coffee
    breakfast picnic attic cellar window staircase courtyard fountain tower lighthouse canal glacier""",
}

VERBS = """use create return set read update check add open send keep find load store change remove build
start hold show match accept need follow replace include cover support choose move track handle protect
describe compare combine prepare inspect restore collect measure extend reduce define select arrange connect
separate review replay refresh resolve retain reject convert publish schedule validate inherit expose ignore
order wrap clean fold mark sort limit record repair adjust outline gather reveal borrow deliver explore"""

ADJECTIVES = """new default first same current single large small local public empty simple original next main
optional common private complete previous standard shared remote active custom full short older final early
stable separate temporary available internal primary secure light heavy narrow wide quiet plain smooth sturdy
compact portable classic modern familiar unusual reliable flexible careful distant hidden nested pending
regional seasonal spare weekly annual bright faded polished rough gentle precise partial minimal generous"""

SYLLABLES = """al an ar bel bor cal cor dan del dra el en fal fen gar hal hel in ir jas kal kes lan lin lor
mar mel nor nov ol or pel pra quin ral ren ros sal sel sor tal ter tor ul val ven vor wen wil yar zan zel"""
NAME_SUFFIXES = "a ia on en is o um ix ex ora ine by ton ley ford wick"

SENTENCE_TEMPLATES = """\
The {thing} {verb}s {object} {clause}.
You can {verb} {object} {clause}.
To {verb} {object}, {verb} {object} first.
If {object} is {adjective}, {name} will {verb} {object} instead.
Each {thing} has its own {noun}, which {verb}s {object}.
See {link} for how to {verb} {object}.
By default, {name} {verb}s up to {number} {noun}s {clause}.
Most people {verb} {object} and then {verb} {object}.
This is useful when you want to {verb} {adjective} {noun}s {clause}.
Note that **{thing}s** do not {verb} {object}.
We {verb} {object} so that {object} stays {adjective}.
There are {number} {adjective} {noun}s in {object}, and all of them {verb} {object}.
Unlike {object}, {object} never {verb}s {object}.
It should take about {number} minutes to {verb} {object}.
However, {object} may be too {adjective} for {name}.
For example, {object} from {name} could {verb} {object} {clause}.
What happens when {object} no longer {verb}s {object}?
After that, {verb} any {adjective} {noun}s that {name} left behind.
Both {link} and {link} {verb} {object}.
Over time, {adjective} {noun}s tend to {verb} more {noun}s than they need.
One way around this is to {verb} only those {noun}s which are _{adjective}_.
Since {year}, {name} has been able to {verb} {object} {clause}."""

CLAUSE_TEMPLATES = """\
for {object}
in {object}
with {name}
before it {verb}s {object}
when {object} is {adjective}
without {object}
at the same time
as long as {object} {verb}s it
from {object} to {object}
unless you {verb} {object}
every {number} days
through {link}
on behalf of {name}
while {object} is still {adjective}"""

_COMMON_BLOCK_TEMPLATES = [
    "{sentence} {sentence} {sentence}",
    "## {heading}\n\n{sentence} {sentence}",
    "{sentence} {sentence} {sentence} {sentence} {sentence}",
    "- {sentence}\n- {sentence}\n- {link}",
    "### {heading}\n\n{sentence}",
    "1. {sentence}\n2. {sentence}\n3. {sentence}",
    "> {sentence}",
    "![The {thing}]({origin}/images/{noun}-{hex}.png)",
]
BLOCK_TEMPLATES = {
    "docs": [
        *_COMMON_BLOCK_TEMPLATES,
        '```python\n{noun} = {name}.{verb}_{noun}(\n    {field}={number},\n    {field}="{hex}",\n)\n```',
        "```bash\ncurl {origin}/v1/{noun}s/{hex} \\\n  -d {field}={number}\n```",
        "| Option | Default | Meaning |\n| --- | --- | --- |" + "\n| `{field}` | {number} | {sentence} |" * 3,
    ],
    "shop": [
        *_COMMON_BLOCK_TEMPLATES,
        "**${number}.00** · In stock · Item {hex}",
        "| Model | Width | Weight |\n| --- | --- | --- |" + "\n| {name} | {number} mm | {number} g |" * 3,
    ],
    "blog": [*_COMMON_BLOCK_TEMPLATES, "_Filed in {year} under {link}_"],
}

HEADING_TEMPLATES = """\
How to {verb} {object}
Working with {noun}s
About the {thing}
{name} and {noun}s
Why {adjective} {noun}s matter
Before you {verb} {object}"""

TITLE_TEMPLATES = {
    "docs": ["{verb} {adjective} {noun}s", "{noun} {other}s", "how to {verb} the {noun}", "{noun} reference"],
    "shop": ["{name} {noun}", "{adjective} {name} {noun}", "{noun} and {other} set"],
    "blog": ["notes on the {adjective} {noun}", "why we {verb} {noun}s", "the {noun} at {name}"],
}
URL_SECTIONS = {
    "docs": "guides guides/advanced reference/api reference/cli concepts tutorials integrations changelog",
    "shop": "products/kitchen products/living products/garden products/office collections/new sale",
    "blog": "2024/11 2025/03 2025/09 2026/01 2026/06 topics/travel topics/food",
}

# language: (word separator, sentence terminator, words)
NON_ENGLISH_LANGUAGES = {
    "zh": (
        "",
        "。",
        "我们 可以 使用 数据 页面 配置 服务器 请求 文档 搜索 茶壶 用户 创建 更新 文件 通过 系统 的",
    ),
    "ja": ("", "。", "設定 を 確認 します ページ の データ は 検索 できます 東京 で ファイル に 保存 する"),
    "ar": (" ", ".", "يمكن استخدام البيانات في الصفحة من خلال إعدادات الخادم البحث عن ملف جديد مع النظام"),
    "he": (" ", ".", "אפשר להשתמש בנתונים של הדף דרך הגדרות השרת חיפוש קובץ חדש עם המערכת"),
}
