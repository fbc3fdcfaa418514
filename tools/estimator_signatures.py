"""Shows the manual's builder the constructor that `@estimator` makes of a class's annotations."""

import griffe


class EstimatorSignatures(griffe.Extension):
    def on_class_members(self, *, cls, **_):
        if not any(str(decorator.value) == "estimator" for decorator in cls.decorators):
            return
        parameters = [griffe.Parameter("self")]
        for name, member in list(cls.members.items()):
            if member.is_attribute and member.annotation and not name.startswith("_"):
                default, kind = member.value, griffe.ParameterKind.keyword_only
                if str(default).startswith("field("):
                    default = {it.name: it.value for it in default.arguments}.get("default")
                    kind = griffe.ParameterKind.positional_or_keyword
                parameters.append(griffe.Parameter(name, kind=kind, default=default))
                cls.del_member(name)
        signature = griffe.Parameters(*parameters)
        cls.set_member("__init__", griffe.Function("__init__", parameters=signature))
