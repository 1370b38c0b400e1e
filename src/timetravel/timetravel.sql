CREATE FUNCTION protonbase.translate(sql text) RETURNS text
	LANGUAGE c STABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'protonbase_translate';
COMMENT ON FUNCTION protonbase.translate IS
	'the text with each FOR SYSTEM_TIME clause replaced by its function form';

