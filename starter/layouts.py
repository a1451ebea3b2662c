"""Turn the markup of a written entry into plain text, designed HTML or a mail client's HTML."""

import re
import textwrap
from collections.abc import Callable, Iterator
from html import escape
from itertools import groupby
from random import Random

LINK = re.compile(r"(?P<image>!)?\[(?P<button>\[)?(?P<text>[^\[\]]*)\]?\]\((?P<url>[^\s)]+)\)")
BOLD = re.compile(r"\*\*(.+?)\*\*")
MARKS = {"# ": "heading", "## ": "heading", "|": "table", "- ": "list", ">": "quote"}

FONTS = (
    "Arial, Helvetica, sans-serif",
    "'Helvetica Neue', Helvetica, Arial, sans-serif",
    "-apple-system, BlinkMacSystemFont, 'Segoe UI', Roboto, sans-serif",
    "'Open Sans', Verdana, sans-serif",
    "Inter, Tahoma, sans-serif",
    "Georgia, 'Times New Roman', serif",
)
DOCTYPES = (
    '<!DOCTYPE html>\n<html lang="{language}">',
    '<!doctype html>\n<html xmlns="http://www.w3.org/1999/xhtml" xmlns:v="urn:schemas-microsoft-com:vml" '
    'xmlns:o="urn:schemas-microsoft-com:office:office">',
    '<!DOCTYPE html PUBLIC "-//W3C//DTD XHTML 1.0 Transitional//EN" '
    '"http://www.w3.org/TR/xhtml1/DTD/xhtml1-transitional.dtd">\n<html xmlns="http://www.w3.org/1999/xhtml">',
    "<html>",
)
HEAD = (
    '<meta http-equiv="Content-Type" content="text/html; charset=UTF-8">',
    '<meta name="viewport" content="width=device-width, initial-scale=1">',
    '<!--[if !mso]><!--><meta http-equiv="X-UA-Compatible" content="IE=edge"><!--<![endif]-->',
    '<meta name="x-apple-disable-message-reformatting">',
    "<title>{title}</title>",
    "<!--[if mso]><xml><o:OfficeDocumentSettings><o:AllowPNG/><o:PixelsPerInch>96</o:PixelsPerInch>"
    "</o:OfficeDocumentSettings></xml><![endif]-->",
    '<style type="text/css">\n#outlook a { padding:0; }\nbody { margin:0; -webkit-text-size-adjust:100%; }\n'
    "table, td { border-collapse:collapse; mso-table-lspace:0pt; mso-table-rspace:0pt; }\n"
    "img { border:0; outline:none; -ms-interpolation-mode:bicubic; }\n</style>",
    "<style>@media only screen and (max-width: 620px) { .container { width: 100% !important; } }</style>",
    '<meta name="color-scheme" content="light dark"><style>@media (prefers-color-scheme: dark) {\n'
    "body, .container { background-color: #1b1b1f !important; color: #eeeeee !important; } }</style>",
)
TABLE = '<table role="presentation" border="0" cellpadding="0" cellspacing="0"'
# Each frame is the page, then what goes around every block in it.
FRAMES = (
    (  # Nested tables
        f'{TABLE} width="100%" bgcolor="{{paper}}"><tr><td align="center" valign="top">\n{TABLE} width="600" '
        'class="container" style="background-color:#ffffff;">\n{blocks}\n</table></td></tr></table>',
        '<tr>\n  <td align="left" style="padding:8px {gap}px;{font}">{block}</td>\n</tr>',
    ),
    (  # MJML
        f'<div style="background-color:{{paper}};"><!--[if mso | IE]>{TABLE} width="600"><tr><td><![endif]-->'
        '\n<div style="margin:0px auto;max-width:600px;">\n{blocks}\n</div>'
        "<!--[if mso | IE]></td></tr></table><![endif]--></div>",
        '<div class="mj-column-per-100 mj-outlook-group-fix" style="font-size:0px;direction:ltr;'
        f'display:inline-block;width:100%;">\n  {TABLE} width="100%"><tbody><tr><td style="font-size:0px;'
        'padding:10px {gap}px;word-break:break-word;">\n    <div style="{font}">{block}</div>\n'
        "  </td></tr></tbody></table>\n</div>",
    ),
    (  # Foundation
        '<table class="body" style="background:{paper};width:100%"><tr><td class="float-center"><center>'
        '<table align="center" class="container" style="width:580px"><tbody><tr><td>{blocks}'
        "</td></tr></tbody></table></center></td></tr></table>",
        '<table class="row" style="border-spacing:0;width:100%"><tbody><tr><th class="small-12 large-12 '
        'columns" style="{font}font-weight:400;padding:0 {gap}px;text-align:left">{block}</th>'
        '<th class="expander" style="visibility:hidden;width:0"></th></tr></tbody></table>',
    ),
    (  # One card
        f'{TABLE} width="100%" style="background: {{paper}};"><tr><td>&nbsp;</td>\n<td class="container" '
        'width="570" style="padding: {gap}px; border-radius: 8px; background: #fff; {font}">\n{blocks}\n'
        "</td><td>&nbsp;</td></tr></table>",
        "      {block}",
    ),
    ('<div class="container" style="max-width:560px;margin:0 auto;{font}">\n{blocks}\n</div>', "{block}"),
)
BUTTONS = (
    '<a href="{url}" class="button" style="display:inline-block;padding:12px 24px;background-color:{ink};'
    'color:#ffffff;text-decoration:none;border-radius:6px;font-weight:600;">{text}</a>',
    f'{TABLE}><tr><td align="center" bgcolor="{{ink}}" style="border-radius:4px;padding:12px 20px;">'
    '<a href="{url}" target="_blank" style="color:#ffffff;text-decoration:none;">{text}</a>'
    "</td></tr></table>",
    '<!--[if mso]><v:roundrect href="{url}" arcsize="10%" fillcolor="{ink}"><w:anchorlock/><![endif]-->'
    '<a href="{url}" style="background:{ink};color:#FFF;line-height:44px;padding:0 28px;'
    'display:inline-block"><strong>{text}</strong></a><!--[if mso]></v:roundrect><![endif]-->',
)
PREHEADERS = (
    "",
    '<span class="preheader" style="display:none !important;visibility:hidden;mso-hide:all;">{text}</span>',
    '<div style="display:none;font-size:1px;color:#ffffff;line-height:1px;max-height:0px;opacity:0;'
    'overflow:hidden;">{text}' + "&zwnj;&nbsp;" * 40 + "</div>",
)
# Each editor's page, then its paragraph.
EDITORS = {
    "gmail": ('<div dir="ltr">{blocks}</div>', "<div>{block}</div><div><br></div>"),
    "word": (
        '<html xmlns:o="urn:schemas-microsoft-com:office:office" xmlns:w="urn:schemas-microsoft-com:office:'
        'word" xmlns="http://www.w3.org/TR/REC-html40">\n<head>\n<meta name="Generator" content="Microsoft '
        'Word 15 (filtered medium)">\n<style><!--\np.MsoNormal, li.MsoNormal, div.MsoNormal\n\t{margin:0cm;'
        '\n\tfont-size:11.0pt;\n\tfont-family:"Calibri",sans-serif;}\ndiv.WordSection1\n\t{page:WordSection1;}'
        '\n--></style>\n</head>\n<body link="#0563C1" vlink="#954F72" style="word-wrap:break-word">\n'
        '<div class="WordSection1">\n{blocks}</div>\n</body>\n</html>',
        '<p class="MsoNormal">{block}<o:p></o:p></p>\n<p class="MsoNormal"><o:p>&nbsp;</o:p></p>\n',
    ),
    "apple": (
        f'<html><head>{HEAD[0]}</head><body style="overflow-wrap: break-word; -webkit-nbsp-mode: space; '
        'line-break: after-white-space;">{blocks}</body></html>',
        "<div>{block}</div><div><br></div>",
    ),
    "iphone": (
        f'<html><head>{HEAD[0]}</head><body dir="auto">{{blocks}}</body></html>',
        '<div dir="ltr">{block}<br><br></div>',
    ),
    "plain": (
        f"<html>\n  <head>{HEAD[0]}</head>\n  <body>\n{{blocks}}  </body>\n</html>",
        "<p>{block}</p>\n",
    ),
}


def put(template: str, **values: str) -> str:
    """Like `str.format`, but other braces, such as those of CSS, stay."""
    return re.sub(r"\{(\w+)\}", lambda found: values.get(found[1], found[0]), template)


def blocks(body: str, link: Callable[[re.Match[str]], str]) -> Iterator[tuple[str, str]]:
    """Yield the kind and the HTML of each run of like lines."""

    def kind_of(line: str) -> str:
        return next((kind for mark, kind in MARKS.items() if line.startswith(mark)), line.strip() and "text")

    for kind, run in groupby(body.splitlines(), kind_of):
        bare = (line if kind == "text" else re.sub(r"^(#+|[->|]) ?", "", line) for line in run)
        lines = [LINK.sub(link, BOLD.sub(r"<b>\1</b>", escape(line, quote=False))) for line in bare]
        if kind == "table":
            rows = (line.rstrip("| ").split("|") for line in lines if line.strip("|-: "))
            cells = ("".join(f'<td valign="top">{cell.strip()}</td>' for cell in row) for row in rows)
            yield kind, f'<table width="100%" cellpadding="4"><tr>{"</tr><tr>".join(cells)}</tr></table>'
        elif kind == "list":
            yield kind, f"<ul><li>{'</li><li>'.join(lines)}</li></ul>"
        elif kind == "quote":
            yield kind, f'<blockquote type="cite">{"<br>".join(lines)}</blockquote>'
        elif kind:
            yield kind, "<br>".join(lines)


def plain_link(found: re.Match[str]) -> str:
    return put(
        '<img src="{url}" alt="{text}">' if found["image"] else '<a href="{url}">{text}</a>',
        **found.groupdict(""),
    )


def text(body: str, rng: Random) -> str:
    form = rng.choice(("{text} ( {url} )", "{text} <{url}>", "{text}: {url}", "{text}\n{url}"))
    body = LINK.sub(lambda found: put("[{text}]" if found["image"] else form, **found.groupdict("")), body)
    body = re.sub(r"(?m)^##? ", "", BOLD.sub(r"\1", body))
    body = re.sub(r"(?m)^\|(.*)\|$", lambda row: row[1].replace("|", " ").strip(), body)
    wrapper = textwrap.TextWrapper(rng.choice((72, 76, 900)), break_long_words=False, break_on_hyphens=False)
    return "\n".join(map(wrapper.fill, body.splitlines())) + "\n"


def typed(body: str, editor: str) -> str:
    page, paragraph = EDITORS[editor]
    return put(page, blocks="".join(put(paragraph, block=html) for _, html in blocks(body, plain_link)))


def designed(body: str, rng: Random, *, title: str, language: str, pixel: str) -> str:
    if rng.random() < 0.12:
        return "\n".join(f"<p>{html}</p>" for _, html in blocks(body, plain_link)) + pixel
    ink = f"#{rng.randrange(160):02x}{rng.randrange(160):02x}{rng.randrange(230):02x}"
    font = f"font-family:{rng.choice(FONTS)};font-size:{rng.randint(14, 17)}px;line-height:1.5;color:#333333;"
    look = {"font": font, "gap": str(rng.randint(4, 10) * 4), "paper": "#" + f"{rng.randint(238, 255):x}" * 3}
    page, row = (put(template, **look) for template in rng.choice(FRAMES))
    button = rng.choice(BUTTONS)
    anchor = rng.choice(("", ' target="_blank"', ' target="_blank" rel="noopener noreferrer"'))
    anchor = f'<a href="{{url}}"{anchor} style="color:{{ink}};text-decoration:underline;">{{text}}</a>'
    image = f'<img src="{{url}}" alt="{{text}}" width="{rng.randint(6, 28) * 20}" style="display:block;">'
    level = rng.randint(1, 3)
    forms = {
        "heading": f'<h{level} style="margin:0 0 12px;font-size:{28 - 3 * level}px;">{{html}}</h{level}>',
        "text": rng.choice(("<p>{html}</p>", '<p style="margin:0 0 16px;">{html}</p>')),
        "footer": '<p class="footer" style="font-size:12px;color:#888888;text-align:center;">{html}</p>',
    }

    def link(found: re.Match[str]) -> str:
        form = image if found["image"] else button if found["button"] else anchor
        return put(form, ink=ink, url=found["url"], text=found["text"])

    parts = list(blocks(body, link))
    if len(parts) > 2 and parts[-1][0] == "text":
        parts[-1] = "footer", parts[-1][1]
    rows = (put(row, block=put(forms.get(kind, "{html}"), html=html)) for kind, html in parts)
    head = "\n".join(line for line in HEAD if rng.random() < 0.6)
    return put(
        f'{rng.choice(DOCTYPES)}\n<head>\n{head}\n</head>\n<body style="margin:0;padding:0;">\n'
        f"{rng.choice(PREHEADERS)}\n{put(page, blocks=chr(10).join(rows))}\n{pixel}</body>\n</html>\n",
        title=escape(title),
        text=escape(title),
        language=language,
    )
