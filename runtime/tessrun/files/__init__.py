"""Read users' files, as far as a deployed package must in order to check a pack.

limits       how large and how deep a file may be
streams      read an archive in bounded memory
archive      find the manifest in a pack, and read nothing else
json_fields  a JSON object's fields, by type
transforms   the parameters of each kind of plugin
manifest     the plugins, their nodes, and the fingerprint of it all
"""
