"""Lists well-known facts about SAP Commerce's standard types, and splits names into words."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from inlade.impex.compiler.schema import snake_case

_WORD = re.compile(r"[A-Z]\d[A-Z](?![a-z])|[A-Z]+(?![a-z])\d*|[A-Z]?[^\W_A-Z]+")

_SUBTYPES = {
    "Catalog": "ClassificationSystem ContentCatalog",
    "CatalogVersion": "ClassificationSystemVersion",
    "Category": "ClassificationClass VariantCategory VariantValueCategory",
    "Product": "VariantProduct",
    "VariantProduct": "GenericVariantProduct",
    "Media": "CatalogUnawareMedia",
    "Principal": "User PrincipalGroup",
    "User": "Customer Employee",
    "Customer": "B2BCustomer",
    "PrincipalGroup": "UserGroup",
    "UserGroup": "CsAgentGroup B2BUnit",
    "BaseSite": "CMSSite",
    "DeliveryMode": "ZoneDeliveryMode PickUpDeliveryMode",
    "BillingTime": "BillingEvent BillingFrequency",
    "Job": "ServicelayerJob CatalogVersionSyncJob",
    "AbstractPage": "ContentPage ProductPage CategoryPage EmailPage",
}
PARENTS = {child: parent for parent, children in _SUBTYPES.items() for child in children.split()}

# A type, an attribute that its rows are found by, and the attributes that refer to it.
_REFERRERS = (
    ("Catalog", "id", "catalog catalogs defaultCatalog contentCatalogs"),
    ("CatalogVersion", "version", "catalogVersion catalogVersions"),
    ("ClassificationSystemVersion", "version", "systemVersion"),
    ("ClassificationClass", "code", "classificationClass"),
    ("ClassificationAttribute", "code", "classificationAttribute"),
    ("ClassificationAttributeUnit", "code", "ClassAttributeAssignment.unit"),
    ("ClassificationAttributeValue", "code", "ClassAttributeAssignment.attributeValues"),
    ("Category", "code", "supercategories categories CategoryProductRelation.source"),
    ("Category", "code", "CategoryCategoryRelation.source CategoryCategoryRelation.target"),
    ("Product", "code", "product products baseProduct variants CategoryProductRelation.target"),
    ("Product", "code", "ProductReference.source ProductReference.target"),
    ("Media", "code", "media medias picture thumbnail thumbnails detail normal others logo"),
    ("MediaContainer", "qualifier", "mediaContainer galleryImages"),
    ("MediaFolder", "qualifier", "folder"),
    ("MediaFormat", "qualifier", "mediaFormat"),
    ("Unit", "code", "unit"),
    ("Tax", "code", "tax"),
    ("ProductTaxGroup", "code", "TaxRow.pg Europe1PriceFactory_PTG"),
    ("UserTaxGroup", "code", "TaxRow.ug BaseStore.taxGroup"),
    ("Currency", "isocode", "currency currencies defaultCurrency sessionCurrency"),
    ("Language", "isocode", "language languages defaultLanguage sessionLanguage fallbackLanguages"),
    ("Country", "isocode", "country countries deliveryCountries"),
    ("Region", "isocode", "region regions"),
    ("Vendor", "code", "vendor vendors"),
    ("Warehouse", "code", "warehouse warehouses"),
    ("StockLevel", "productCode", "stockLevels"),
    ("DeliveryMode", "code", "deliveryMode deliveryModes"),
    ("BillingTime", "code", "priceEvent billingTimes"),
    ("Job", "code", "job"),
    ("Principal", "uid", "principal allowedPrincipals readPrincipals writePrincipals members users"),
    ("Principal", "uid", "PrincipalGroupRelation.source"),
    ("UserGroup", "uid", "groups PrincipalGroupRelation.target"),
    ("User", "uid", "user"),
    ("ContentPage", "uid", "startingPage"),
    ("BaseSite", "uid", "site sites baseSite contentSite"),
    ("BaseStore", "uid", "stores baseStore"),
)
_TARGETS = {name.lower(): (type, by.lower()) for type, by, names in _REFERRERS for name in names.split()}
TYPES = frozenset({*PARENTS, *_SUBTYPES, *(type for type, _, _ in _REFERRERS)})

# Collections whose names are not plurals.
COLLECTIONS = frozenset(
    {"product.detail", "product.normal", "product.logo", "category.detail", "category.normal"}
)

# A collection, and the attribute of its elements that is the same relation seen from their side.
INVERSES = {
    "category.categories": "supercategories",
    "category.products": "supercategories",
    "principal.members": "groups",
    "product.variants": "baseproduct",
    "catalog.catalogversions": "catalog",
    "mediacontainer.medias": "mediacontainer",
    "vendor.warehouses": "vendor",
    "country.regions": "country",
}


def words(name: str) -> list[str]:
    return _WORD.findall(name)


def stems(name: str) -> list[str]:
    return [singular(word.lower()) for word in words(name)]


def singular(name: str) -> str:
    for plural, ending in (("(?<=[cC]hild)ren", ""), ("ies", "y"), ("(?<=ss)es", ""), ("(?<![sui])s", "")):
        if (shorter := re.sub(f"(?<=..){plural}$", ending, name)) != name:
            return shorter
    return name


def is_plural(name: str) -> bool:
    return singular(name) != name


def sql_name(name: str) -> str:
    return re.sub(r"[\W_]+", "_", snake_case(name)).strip("_") or "value"


def better_spelt(one: str, other: str) -> str:
    """Return the spelling that better shows where the name's words begin."""
    return other if len(words(other)) > len(words(one)) else one


class Relation(NamedTuple):
    """A type whose rows are the elements of a collection."""

    collection: str
    owner: str  # its attribute for the collection's owner
    element: str


RELATIONS = {
    "categorycategoryrelation": Relation("supercategories", "target", "source"),
    "categoryproductrelation": Relation("supercategories", "target", "source"),
    "principalgrouprelation": Relation("groups", "source", "target"),
}


def target_of(owners: Iterable[str], attribute: str, parts: Collection[str]) -> str | None:
    """Return the type that the attribute refers to. All names are in lower case."""
    for name in (*(f"{owner}.{attribute}" for owner in owners), attribute):
        type, by = _TARGETS.get(name, (None, ""))
        if by in parts:
            return type
    return None
