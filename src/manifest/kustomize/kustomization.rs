//! The files and folders that one kustomization loads.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value};

use crate::manifest::paths::{KUSTOMIZATION_NAMES, in_real_folder, normalised};
use crate::manifest::yaml::AliasBudget;
use crate::manifest::{Problem, Source};
use crate::model::Text;

/// Fields that change nothing that a rule reads.
const HARMLESS: [&str; 9] = [
    "apiversion",
    "kind",
    "metadata",
    "buildmetadata",
    "sortoptions",
    "generatoroptions",
    "helmglobals",
    "images",
    "imagetags",
];
/// Fields that cannot change which files a transformer loads.
const SAFE_AROUND_PLUGINS: [&str; 6] =
    ["namespace", "nameprefix", "namesuffix", "labels", "commonlabels", "commonannotations"];
/// For messages, the fields that name files and have a capital letter.
const SPELLINGS: [&str; 4] = ["configMapGenerator", "secretGenerator", "patchesStrategicMerge", "patchesJson6902"];
const MAX_PLUGIN_FOLDERS: usize = 100;

/// Why kustomize must not be started.
#[derive(Clone, Debug)]
pub enum Obstacle {
    File(Problem),
    /// It would have to run Helm, which fetches the charts.
    Charts,
    /// kustomize expands aliases without a limit.
    OverLimit(Problem),
}

#[derive(Debug, Default)]
pub struct Kustomization {
    pub file: PathBuf,
    pub is_component: bool,
    pub namespace: Option<Text>,
    /// It may change the objects that it includes, in more than their namespace.
    pub transforms: bool,
    /// It has objects that a generator makes, which are in no file.
    pub generates: bool,
    /// Files of objects.
    pub resources: Vec<PathBuf>,
    /// Folders of other kustomizations.
    pub bases: Vec<PathBuf>,
    pub components: Vec<PathBuf>,
    /// Every other file: patches, configurations and the data of ConfigMaps.
    pub parts: Vec<PathBuf>,
    /// Each path that leads through a symbolic link to a folder, with where it leads.
    pub links: Vec<(PathBuf, PathBuf)>,
    pub obstacle: Option<Obstacle>,
    folder: PathBuf,
    /// The field that is being read.
    field: String,
    plugin_folders: usize,
}

impl Kustomization {
    /// `folder` is a real path, as are those in the result.
    pub fn read(folder: &Path) -> Self {
        let file = file_in(folder).unwrap_or_else(|| folder.into());
        let mut this = Self { file, folder: folder.into(), ..Self::default() };
        let settings = this.settings(folder);
        for (key, value) in fields(&settings) {
            this.add_field(&key, value);
        }
        this
    }

    fn add_field(&mut self, key: &str, value: &Value) {
        let folder = self.folder.clone();
        self.field = SPELLINGS.into_iter().find(|it| it.eq_ignore_ascii_case(key)).unwrap_or(key).into();
        match key {
            "kind" => self.is_component = value == "Component",
            "namespace" => self.namespace = value.as_str().filter(|name| !name.is_empty()).map(Text::from),
            "resources" | "bases" | "components" => {
                for text in texts(value) {
                    match self.locate(&folder, text) {
                        Some(path) if path.is_file() => self.resources.push(path),
                        Some(path) if key == "components" => self.components.push(path),
                        Some(path) => self.bases.push(path),
                        None => self.transforms |= key == "components",
                    }
                }
            }
            "generators" | "transformers" | "validators" => {
                texts(value).for_each(|text| self.add_plugin(&folder, text));
                self.generates |= key == "generators" && !is_empty(value);
                self.transforms |= key == "transformers" && !is_empty(value);
            }
            "helmcharts" | "helmchartinflationgenerator" if !is_empty(value) => {
                self.obstacle.get_or_insert(Obstacle::Charts);
            }
            "crds" | "configurations" | "openapi" | "configmapgenerator" | "secretgenerator" => self.add_parts(value),
            "patches" | "patchesstrategicmerge" | "patchesjson6902" | "replacements" => {
                if key == "patchesstrategicmerge" {
                    self.add_merge_patches(value);
                } else {
                    self.add_parts(value);
                }
                self.transforms |= !is_empty(value);
            }
            _ => self.transforms |= !HARMLESS.contains(&key) && !is_empty(value),
        }
    }

    /// Takes paths, or the settings of patches, generators and transformers, which have paths in them.
    fn add_parts(&mut self, value: &Value) {
        for item in items(value) {
            if let Some(text) = item.as_str() {
                self.add_part(text);
            }
            for (key, value) in fields(item) {
                match &*key {
                    "patch" | "patches" | "jsonop" => texts(value).for_each(|text| self.weigh_inline(text)),
                    "paths" => self.add_merge_patches(value),
                    "path" | "targetfilepath" | "env" | "envs" | "replacements" => self.add_parts(value),
                    "files" => {
                        texts(value).for_each(|it| self.add_part(it.split_once('=').map_or(it, |(_, path)| path)));
                    }
                    _ => {}
                }
            }
        }
    }

    fn add_part(&mut self, text: &str) {
        let found = (!text.is_empty()).then(|| self.locate(&self.folder.clone(), text)).flatten();
        if let Some(path) = found.filter(|path| path.is_file()) {
            // The files of a ConfigMap or a Secret are data, which kustomize does not parse.
            if let Some(Ok(source)) = (!self.field.ends_with("Generator")).then(|| Source::read(&path)) {
                self.weigh(&source);
            }
            self.parts.push(path);
        }
    }

    /// Each is a path or the patch itself.
    fn add_merge_patches(&mut self, value: &Value) {
        for text in texts(value) {
            self.weigh_inline(text);
            if !is_inline(text) || self.folder.join(text).is_file() {
                self.add_part(text);
            }
        }
    }

    fn weigh_inline(&mut self, text: &str) {
        self.weigh(&Source::decode(&self.file, text.as_bytes()));
    }

    /// Any other fault of a patch is for kustomize to find.
    fn weigh(&mut self, source: &Source) {
        if let Some(Err(obstacle @ Obstacle::OverLimit(_))) = source.text.contains('*').then(|| objects_in(source)) {
            self.obstacle = Some(obstacle);
        }
    }

    /// The settings of a transformer or generator are inline, in a file, or the resources of another kustomization.
    fn add_plugin(&mut self, from: &Path, text: &str) {
        self.weigh_inline(text);
        if is_inline(text) {
            let settings = self.parse(Ok(Source::decode(&self.file, text.as_bytes())));
            self.add_parts(&settings.into());
            // kustomize takes it for a path after all if it finds fault with it.
            if text.is_empty() || !from.join(text).exists() {
                return;
            }
        }
        match self.locate(from, text) {
            None => {}
            Some(path) if path.is_dir() => self.add_plugin_folder(&path),
            Some(path) => {
                let settings = self.parse(Source::read(&path));
                self.parts.push(path);
                self.add_parts(&settings.into());
            }
        }
    }

    fn add_plugin_folder(&mut self, folder: &Path) {
        self.plugin_folders += 1;
        if self.plugin_folders > MAX_PLUGIN_FOLDERS {
            return self.refuse(Problem::of_file(&self.file, "its transformers include each other"));
        }
        self.parts.extend(file_in(folder));
        for (key, value) in fields(&self.settings(folder)) {
            match &*key {
                "resources" | "bases" => texts(value).for_each(|text| self.add_plugin(folder, text)),
                key if HARMLESS.contains(&key) || SAFE_AROUND_PLUGINS.contains(&key) => {}
                _ => self.refuse(Problem::of_file(
                    folder,
                    "it may change the settings of transformers, which could make them fetch a file",
                )),
            }
        }
    }

    fn settings(&mut self, folder: &Path) -> Value {
        let file = file_in(folder).ok_or_else(|| Problem::of_file(folder, "this folder has no kustomization"));
        self.parse(file.and_then(|file| Source::read(&file))).into_iter().next().unwrap_or_default()
    }

    fn parse(&mut self, source: Result<Source, Problem>) -> Vec<Value> {
        let values = source.map_err(Obstacle::File).and_then(|source| objects_in(&source));
        values.map_err(|obstacle| self.obstacle.get_or_insert(obstacle)).unwrap_or_default()
    }

    /// Only what is there on disk is certainly local.
    fn locate(&mut self, from: &Path, text: &str) -> Option<PathBuf> {
        let written = normalised(&from.join(text));
        let (real, fault) = match written.metadata() {
            // kustomize takes these for addresses even if a folder has that name.
            _ if is_remote(text) => (None, "is remote, and sliceguard fetches nothing"),
            Ok(found) if found.is_file() => (in_real_folder(&written).ok(), "cannot be read"),
            Ok(found) if found.is_dir() => (written.canonicalize().ok(), "cannot be read"),
            Ok(_) => (None, "is not a regular file"),
            Err(_) => (None, "does not exist"),
        };
        match &real {
            None => self.refuse(Problem::of_file(&self.file, format_args!("{} {fault}", self.describe(text)))),
            Some(real) if *real != written => self.links.push((written, real.clone())),
            Some(_) => {}
        }
        real
    }

    /// A URL may hold a token, a broken patch a Secret, and a generator's list of files a literal that is misplaced.
    fn describe(&self, entry: &str) -> String {
        let is_plain = entry.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"./-_".contains(&byte));
        let is_safe = is_plain && !self.may_generate();
        if is_safe { entry.into() } else { format!("an entry of {}", self.field) }
    }

    /// Inline settings under any of the three plugin fields may be those of a generator.
    fn may_generate(&self) -> bool {
        ["Generator", "generators", "transformers", "validators"].iter().any(|end| self.field.ends_with(end))
    }

    fn refuse(&mut self, problem: Problem) {
        self.obstacle.get_or_insert(Obstacle::File(problem));
    }
}

fn file_in(folder: &Path) -> Option<PathBuf> {
    KUSTOMIZATION_NAMES.iter().map(|name| folder.join(name)).find(|file| file.is_file())
}

/// A URL, or one of the short forms of a Git address: `git@host:path` and `github.com/path`.
fn is_remote(text: &str) -> bool {
    let Some((first, _)) = text.split_once('/') else { return text.contains('@') && text.contains(':') };
    first.contains([':', '@']) || first.eq_ignore_ascii_case("github.com")
}

/// Whether it is YAML or JSON, in a field that takes either that or a path.
///
/// An address can be a YAML map too, as `http://host/a?b:` is. But it starts with a letter, and its first word is more
/// than a plain key.
fn is_inline(text: &str) -> bool {
    let word = text.split_whitespace().next().unwrap_or_default().trim_end_matches(':');
    let may_be_address = word.starts_with(char::is_alphabetic) && !word.chars().all(char::is_alphanumeric);
    let values = || Source::decode(Path::new(""), text.as_bytes()).values();
    !may_be_address && values().is_ok_and(|values| values.iter().all(Value::is_object))
}

/// Unlike [`Source::values`], it drops no field, since any of them may name a file.
fn objects_in(source: &Source) -> Result<Vec<Value>, Obstacle> {
    let (mut values, mut budget) = (Vec::new(), AliasBudget::default());
    for document in source.documents() {
        let dropped = document.read_whole(&mut budget, &mut |entry| values.push(entry.value)).map_err(|error| {
            let obstacle = if error.is_over_limit { Obstacle::OverLimit } else { Obstacle::File };
            obstacle(source.problem(error.line, error.cause))
        })?;
        if !dropped.is_empty() {
            return Err(Obstacle::File(source.problem(document.span.line, "this has both items and other settings")));
        }
    }
    Ok(values)
}

/// Go matches a field's name without regard to case, and takes `ſ` for `s`.
fn fields(value: &Value) -> impl Iterator<Item = (String, &Value)> {
    value.as_object().into_iter().flatten().map(|(key, value)| (key.to_uppercase().to_lowercase(), value))
}

fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn texts(value: &Value) -> impl Iterator<Item = &str> {
    items(value).iter().filter_map(Value::as_str)
}

fn is_empty(value: &Value) -> bool {
    items(value).iter().all(|item| item.is_null() || item == "" || item.as_object().is_some_and(Map::is_empty))
}
