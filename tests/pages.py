from cbm_components.explain.wording import format_signed


def on_page(contribution):
    return format_signed(contribution).replace("-", "\N{MINUS SIGN}")
