"""Knows the signs and ISO 4217 codes of currencies, and which of them mean the same."""

import unicodedata

MIXED = "mixed"  # stands for the currency of a column in which none prevails

_CODES = frozenset(
    """
    AED AFN ALL AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BOV BRL BSD BTN BWP BYN BZD
    CAD CDF CHE CHF CHW CLF CLP CNY COP COU CRC CUC CUP CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD FKP GBP
    GEL GHS GIP GMD GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW
    KRW KWD KYD KZT LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MXV MYR MZN NAD
    NGN NIO NOK NPR NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE
    SLL SOS SRD SSP STN SVC SYP SZL THB TJS TMT TND TOP TRY TTD TWD TZS UAH UGX USD USN UYI UYU UYW UZS VED
    VES VND VUV WST XAF XAG XAU XBA XBB XBC XBD XCD XCG XDR XOF XPD XPF XPT XSU XUA YER ZAR ZMW ZWG ZWL
    """.split()  # noqa: SIM905
)

# The signs of one currency, in lower case, by its code.
_OWN_SIGNS = {
    "AUD": "a$ au$ $a",
    "BGN": "лв лв.",
    "BRL": "r$",
    "CAD": "ca$ can$ $ca",
    "CHF": "sfr sfr.",
    "CNY": "cn¥ rmb",
    "CZK": "kč",
    "DKK": "dkr dkr.",
    "EUR": "€ euro euros",
    "GBP": "£ \uffe1",
    "HKD": "hk$",
    "HUF": "ft",
    "IDR": "rp rp.",
    "ILS": "₪",
    "INR": "₹",
    "JPY": "jp¥ 円",
    "KRW": "₩ \uffe6 원",
    "MXN": "mx$",
    "MYR": "rm",
    "NGN": "₦",
    "NOK": "nkr nkr.",
    "NZD": "nz$",
    "PHP": "₱",
    "PLN": "zł",
    "RUB": "₽ руб руб.",  # noqa: RUF001
    "SEK": "skr skr.",
    "SGD": "s$",
    "THB": "฿",
    "TRY": "₺ tl",
    "TWD": "nt$",
    "UAH": "₴ грн грн.",
    "USD": "us$ $us u$s",
    "VND": "₫",
    "ZAR": "r",
}
# The signs that several currencies use, with their codes.
_SHARED_SIGNS = {
    "$": "USD CAD AUD NZD SGD HKD TWD MXN ARS CLP COP UYU DOP CUP BRL BBD BMD BND BSD BZD FJD GYD JMD KYD "
    "LRD NAD SBD SRD TTD XCD",
    "C$": "CAD NIO",
    "¥": "JPY CNY",
    "元": "CNY TWD",
    "kr": "SEK NOK DKK ISK",
    "Fr": "CHF XAF XOF XPF",
    "Rs": "INR PKR LKR NPR MUR SCR",
    "lei": "RON MDL",
}
_POUNDS = ("EGP", "FKP", "GIP", "LBP", "SHP", "SSP", "SYP")

_BY_SIGN = {
    **{sign: code for code, signs in _OWN_SIGNS.items() for sign in signs.split()},
    **{sign.lower(): sign for sign in _SHARED_SIGNS},
    "kr.": "kr",
    "fr.": "Fr",
    "rs.": "Rs",
    "₨": "Rs",
    "\uff04": "$",
    "\uffe5": "¥",
    # Other codes count only in capitals, as many are words: `5 all`, `top 10`.
    **{code.lower(): code for code in (*_OWN_SIGNS, "RON") if code not in ("TRY", "PHP", "RUB")},
}
# These are also kilograms, cups, feet, teaspoons or the start of a code.
_ALSO_UNITS = frozenset(("kgs", "cup", "ft", "tl", "r", "rm"))
_NO_CURRENCIES = "¢\uffe0¤"  # cents, and the sign that stands for any currency


def currency_of(sign: str) -> str | None:
    """Return the code that a sign or code stands for, or the sign's usual form if several share it."""
    if sign in _CODES:
        return sign
    is_symbol = len(sign) == 1 and unicodedata.category(sign) == "Sc" and sign not in _NO_CURRENCIES
    return _BY_SIGN.get(sign.lower(), sign if is_symbol else None)


def named_currency(name: str) -> str | None:
    """The same for an option, which may have a code in lower case."""
    return currency_of(name) or currency_of(name.upper())


def is_also_unit(sign: str) -> bool:
    return sign.lower() in _ALSO_UNITS


def stands_for(sign: str, currency: str) -> bool:
    """Whether a column that is stated to be in this currency may have the sign, as USD may have `$`."""
    own = currency_of(sign)
    shared = _POUNDS if sign == "£" else _SHARED_SIGNS.get(own or "", "").split()
    return own == currency or currency in shared


def may_be_same(one: str, other: str) -> bool:
    return stands_for(one, other) or stands_for(other, one)
